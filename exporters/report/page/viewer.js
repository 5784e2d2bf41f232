// What a page that `opscope view` serves does besides its timeline: it follows the server's work, and shows a stretch's
// table and flame graph in place of the whole run's.
let shownStretch = null;

function showStatus(text, progress) {
  $("#status").hidden = !text;
  $("#status span").textContent = text;
  $("#status progress").hidden = progress === undefined;
  $("#status progress").value = progress ?? 0;
}

function showError(error) {
  showStatus(error instanceof TypeError ? "The server does not answer. Is `opscope view` still running?" : error.message);
  $("#status").dataset.errorUntil = Date.now() + 5000;
}

async function showStretch(stretch, process) {
  const asked = (shownStretch = stretch && { ...stretch });
  const label = (flame, table = flame) => {
    $("#flame .of").textContent = flame;
    $("#operators .of").textContent = table;
  };
  for (const section of ["#flame", "#operators"]) $(section).classList.remove("of-stretch");
  label(stretch ? " (reading the selected stretch…)" : "");
  if (!stretch) return report.explanation && showTablesOfRun();
  const data = await ask("stretch", { from: stretch.begin, to: stretch.end, process });
  if (asked !== shownStretch) return;
  showFlame(data, data.texts);
  showOperators(data.operators, data.kernels, data.texts);
  const of = ` of the selected ${duration(stretch.end - stretch.begin)}`;
  const several = timeline.titles.length > 1;
  label(of + (several ? `, in ${timeline.titles[process === "all" ? 0 : process]}` : ""), of + (several ? ", in all processes" : ""));
  $("#operators .note").textContent = data.left_out.length > 0 ? `Left out: ${data.left_out.join(" ")}` : "";
  for (const section of ["#flame", "#operators"]) $(section).classList.add("of-stretch");
}

async function followServer() {
  document.body.classList.add("served", "waiting", "empty");
  addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    showError(event.reason);
  });
  let [seen, warnings] = [{ index_version: 0, report_version: 0 }, []];
  for (;;) {
    let pause = 1000;
    try {
      const status = await ask("status");
      if (!report.explanation) $("#title").textContent = status.title;
      const isQuiet = status.is_growing && status.report_version > 0;
      if (!(Date.now() < $("#status").dataset.errorUntil)) {
        if (status.work && !isQuiet) showStatus(`${status.work}… ${Math.floor(100 * status.progress)}%`, status.progress);
        else showStatus(status.error || (status.is_growing ? "The job is still recording. This page follows it." : ""));
      }
      if (status.index_version !== seen.index_version) {
        const outline = await ask("outline");
        warnings = outline.warnings;
        if (!status.has_whole_path) warnings.push("The timeline marks the critical path only in the first steps. To see it in later ones, view them with --from or --steps.");
        document.body.classList.remove("empty");
        await timeline.showOutline(outline);
      }
      if (status.report_version !== seen.report_version) {
        report = await ask("report");
        document.body.classList.remove("waiting");
        showReport();
      }
      if (status.index_version !== seen.index_version || status.report_version !== seen.report_version)
        $("#warnings").replaceChildren(...[...report.warnings ?? [], ...warnings].map((warning) => element("li", "", warning)));
      seen = status;
      if (status.work) pause = status.index_version === 0 ? 50 : 250;
    } catch (error) {
      showError(error);
      pause = 4000;
    }
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
