// Fills in the page, and redraws the per-process sections when the user chooses another process.
const timeline = isServed ? new ServedTimeline() : new Timeline();
const chooser = $("#process select");
const chosenProcess = () => report.processes[chooser.selectedIndex];

function drawCharts() {
  timeline.draw();
  if (!report.explanation) return;
  drawSteps(chosenProcess());
  drawMemory(chosenProcess());
}

function showTablesOfRun() {
  showFlame(chosenProcess(), report.texts);
  showOperators(report.operators, report.explanation.kernel_breakdown.kernels, report.texts);
}

function showProcess() {
  if (!isServed) timeline.showProcess(chosenProcess());
  if (!shownStretch) showTablesOfRun();
  showMemoryLegend(chosenProcess());
  drawCharts();
}

function showReport() {
  const before = chooser.value;
  chooser.replaceChildren(...report.processes.map(({ title }) => element("option", "", title)));
  chooser.selectedIndex = Math.max(report.processes.findIndex(({ title }) => title === before), 0);
  $("#process").hidden = report.processes.length < 2;
  if (isServed) $("#process").firstChild.textContent = "Steps, flame graph and memory of ";
  showHeading();
  showFindings();
  showCriticalPath();
  showSplit();
  showLeftOut();
  showProcess();
}

chooser.onchange = showProcess;
addEventListener("resize", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
if (isServed) followServer();
else showReport();
