// Fills in the page, and redraws the per-process sections when the user chooses another process.

const timeline = new Timeline();
const chooser = $("#process select");
const chosenProcess = () => report.processes[chooser.selectedIndex];

function drawCharts() {
  drawSteps(chosenProcess());
  drawMemory(chosenProcess());
  timeline.draw();
}

function showProcess() {
  timeline.showProcess(chosenProcess());
  showFlame(chosenProcess());
  showMemoryLegend(chosenProcess());
  drawCharts();
}

chooser.append(...report.processes.map(({ title }) => element("option", "", title)));
chooser.onchange = showProcess;
$("#process").hidden = report.processes.length < 2;
showHeading();
showFindings();
showCriticalPath();
showSplit();
showOperators();
showLeftOut();
showProcess();
addEventListener("resize", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
