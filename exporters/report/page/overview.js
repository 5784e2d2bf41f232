// The heading, the findings, the critical path, the split of time, and the charts of steps and memory.

const CHART = { left: 62, top: 8, bottom: 20 };
const CURVE_COLORS = ["#4c6ef5", "#14b8a6", "#f08c00", "#ae63e4", "#e64980", "#74b816", "#15aabf", "#868e96"];

function showHeading() {
  const title = report.files > 1 ? `${report.title} and ${count(report.files - 1)} more` : report.title;
  document.title = `${title} · opscope`;
  $("#title").textContent = title;
  const { steps } = report.explanation;
  const figures = [["Duration", duration(report.duration_ns)], ["Spans", count(report.spans)], ["Threads", count(report.threads)]];
  if (steps.count > 0) {
    figures.push(["Steps", count(steps.count)], ["Median step", duration(steps.typical.total_ns)],
      ["Slowest step", duration(steps.slowest.total_ns)]);
  }
  $("#figures").replaceChildren(...figures.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
  $("#warnings").replaceChildren(...report.warnings.map((warning) => element("li", "", warning)));
}

function savingText(ns, assumption, path) {
  return ns <= path.length_ns / 1000 ? `Nothing, even if ${assumption}: the mean step does not wait for that.` :
    `${duration(ns)} of the mean step (${share(ns, path.length_ns)}), if ${assumption}.`;
}

function showFindings() {
  const { findings, unexplained, notes, critical_path } = report.explanation;
  const items = findings.map(({ cost_ns, saving_ns, saving_assumes, estimated, message, evidence, advice }) =>
    element("li", "", element("div", "cost", cost_ns > 0 ? `${estimated ? "~" : ""}${duration(cost_ns)}` : "!"),
      element("div", "", element("h3", "", message),
        saving_ns === null ? "" : element("p", "", element("b", "", "Saves: "),
          savingText(saving_ns, saving_assumes, critical_path)),
        element("p", "", evidence),
        advice ? element("p", "", element("b", "", "Try: "), advice) : "")));
  if (isServed) items.forEach((item, at) => {
    item.querySelector("h3").append(" ", element("button", "", "Show"));
    item.classList.add("leads");
    item.onclick = () => getSelection().isCollapsed && timeline.goToFinding(findings[at], report.places[at]);
  });
  items.push(...unexplained.map((text) => element("li", "", element("div", "cost", "?"),
    element("div", "", element("h3", "", "Not all of the time is accounted for"), element("p", "", text)))));
  $("#findings ol").replaceChildren(...(items.length > 0 ? items : [element("li", "healthy", "Nothing stands out.")]));
  $("#findings .note").textContent = notes.join(" ");
}

function showCriticalPath() {
  const path = report.explanation.critical_path;
  $("#path").hidden = !path;
  $("#path .lists").replaceChildren();
  if (!path) return;
  const parts = Object.entries(path.ns_by_part).map(([key, ns]) => ({ name: report.path_parts[key], ns })).sort((a, b) => b.ns - a.ns);
  const lists = [["Kind of work", parts], ["Operator", path.by_operator], ["Kernel", path.by_kernel], ["Module", path.by_module],
    ["Function", path.by_function], ["Process", path.by_process]];
  for (const [title, all] of lists) {
    const rows = all.filter(({ ns }) => ns > path.length_ns / 200).slice(0, 5).map(({ name, ns }) =>
      element("tr", "", Object.assign(element("td", "", name), { title: name }), element("td", "", duration(ns)), element("td", "", share(ns, path.length_ns))));
    if (rows.length > 0) $("#path .lists").append(element("div", "", element("h3", "", title), element("table", "", element("tbody", "", ...rows))));
  }
  $("#path .note").textContent = [`The chain of work that makes ${path.steps > 0 ? "the mean step" : "the trace"} take ${duration(path.length_ns)}.`,
    "Making anything else faster gains nothing.", ...path.assumptions].join(" ");
}

function showSplit() {
  const { split, start_up, between_steps } = report.explanation;
  const apart = (part, what) => (part.total_ns > 0 ? ` It leaves out ${duration(part.total_ns)} ${what}.` : "");
  const row = (className, ns, ...label) =>
    element("tr", className, element("td", "", ...label), element("td", "", duration(ns)), element("td", "", share(ns, split.total_ns)));
  $("#split .note").textContent = {
    nothing: report.sampling ? "A sampled recording has no self time, so its time cannot be split." :
      "The trace has no operators.",
    totals: "Host time, from the operators' totals.",
    host: "Host time. The trace has no device work.",
    device: "Device time, from the start of the device's first work to the end of its last.",
  }[split.of] + (split.processes > 1 ? ` Summed over ${count(split.processes)} processes.` : "") +
    apart(start_up, "of start-up") + apart(between_steps, "between requests");
  for (const list of ["#split .stack", "#split tbody"]) $(list).replaceChildren();
  if (split.of === "nothing") return;
  for (const part of PARTS) {
    const piece = element("div");
    piece.style.width = share(split[`${part}_ns`], split.total_ns);
    piece.style.background = `var(--${part})`;
    $("#split .stack").append(piece);
    $("#split tbody").append(row("", split[`${part}_ns`], swatch(`var(--${part})`), part));
  }
  const causes = Object.entries(split.idle_ns_by_cause).filter(([, ns]) => ns > split.total_ns / 200);
  for (const [cause, ns] of causes.sort((a, b) => b[1] - a[1])) {
    const name = cause === "host_work" && split.of === "host" ? "outside operators" : cause.replaceAll("_", " ");
    $("#split tbody").append(row("cause", ns, name));
  }
}

// Draws a grid line and a label for each of `values`. Returns the function that maps a value to its y coordinate.
function drawScale({ pen, width, height }, highest, values, label) {
  const y = (value) => height - CHART.bottom - (value / highest) * (height - CHART.bottom - CHART.top);
  pen.textAlign = "right";
  for (const value of values) {
    pen.fillStyle = theme("line");
    pen.fillRect(CHART.left, Math.round(y(value)), width, 1);
    pen.fillStyle = theme("soft");
    pen.fillText(label(value), CHART.left - 8, y(value));
  }
  pen.textAlign = "center";
  return y;
}

function drawSteps({ steps }) {
  const canvas = $("#steps canvas");
  canvas.hidden = !steps;
  $("#steps .note").textContent = "No whole step was recorded. Optimizers mark steps, and so does opscope.step().";
  if (!steps) return;
  const { bars, typical, slowest } = steps;
  const chart = surface(canvas);
  const { pen, width, height } = chart;
  // Cap the scale, because step 0 holds the start-up and can be far longer than the other steps.
  const highest = Math.min(largest(bars, (bar) => bar.total_ns), 1.5 * slowest.total_ns) || 1;
  const { step, values } = ticks(0, highest, 4);
  const y = drawScale(chart, highest, values, (ns) => tickLabel(ns, step, highest));
  const pitch = Math.min((width - CHART.left) / bars.length, 90);
  const colors = PARTS.map(theme);
  bars.forEach((bar, index) => {
    const x = CHART.left + index * pitch;
    let below = 0;
    PARTS.forEach((part, at) => {
      const above = Math.min(below + bar[`${part}_ns`], highest);
      pen.fillStyle = colors[at];
      pen.fillRect(x + pitch * 0.1, y(above), pitch * 0.8, y(below) - y(above));
      below = above;
    });
    pen.fillStyle = theme("soft");
    if (index % Math.ceil(50 / pitch) === 0) pen.fillText(bar.number, x + pitch / 2, height - 8);
  });
  $("#steps .note").textContent = `${steps.basis} Median ${duration(typical.total_ns)}; slowest ${duration(slowest.total_ns)}, in step ${slowest.number}.` +
    (bars[0].total_ns > highest ?
      ` The bar of step ${bars[0].number}, which holds the start-up, is cut off: that step took ${duration(bars[0].total_ns)}.` : "");
  const barAt = ({ offsetX }) => bars[Math.floor((offsetX - CHART.left) / pitch)];
  if (isServed) canvas.onclick = (event) => barAt(event) && timeline.goTo(barAt(event).place);
  setTip(canvas, (event) => {
    const bar = barAt(event);
    return bar && [`Step ${bar.number}: ${duration(bar.total_ns)}`, ...Object.entries(bar.args).map(([key, value]) => `${key}=${value}`),
      ...PARTS.map((part) => `${part} ${duration(bar[`${part}_ns`])}`)].join("\n");
  });
}

const peak = ({ points }) => largest(points, ([, bytes]) => bytes);

// Resident memory can be far larger than the tensors, so a click on a curve's name hides it.
function showMemoryLegend(process) {
  $("#memory .legend").replaceChildren(...process.memory.map((curve, index) => {
    curve.color = CURVE_COLORS[index];
    const key = element("button", "", swatch(curve.color), `${curve.name}, peak ${size(peak(curve))}`);
    key.classList.toggle("off", Boolean(curve.hidden));
    key.onclick = () => {
      curve.hidden = key.classList.toggle("off");
      drawMemory(process);
    };
    return key;
  }));
  $("#memory .note").textContent = process.memory.length > 0 ? "Click a name to hide or show its curve." :
    "The trace has no memory data. Record with --memory, or memory=True in Python.";
}

function drawMemory(process) {
  const canvas = $("#memory canvas");
  const memory = process.memory.filter(({ hidden }) => !hidden);
  canvas.hidden = memory.length === 0;
  if (memory.length === 0) return;
  const chart = surface(canvas);
  const { pen, width, height } = chart;
  const highest = largest(memory, peak) || 1;
  const unit = 2 ** Math.ceil(Math.log2(highest / 5));
  const y = drawScale(chart, highest, [0, 1, 2, 3, 4, 5].map((times) => times * unit).filter((it) => it <= highest), size);
  const first = Math.min(...memory.map(({ points }) => points[0][0]));
  const last = Math.max(first + 1, ...memory.map(({ points }) => points.at(-1)[0]));
  const x = (ns) => CHART.left + ((ns - first) / (last - first)) * (width - CHART.left);
  const { step, values } = ticks(first, last, width / 120);
  for (const ns of values.filter((it) => x(it) < width - 24)) pen.fillText(tickLabel(ns, step, last), x(ns), height - 8);
  memory.forEach(({ points, color }) => {
    pen.beginPath();
    points.forEach(([ns, bytes], at) => {
      pen.lineTo(x(ns), y(bytes));
      pen.lineTo(x(points[at + 1]?.[0] ?? last), y(bytes));
    });
    pen.strokeStyle = pen.fillStyle = color;
    pen.lineWidth = 1.5;
    pen.stroke();
    pen.lineTo(x(last), y(0));
    pen.lineTo(x(points[0][0]), y(0));
    pen.globalAlpha = 0.08;
    pen.fill();
    pen.globalAlpha = 1;
  });
  setTip(canvas, ({ offsetX }) => memory.flatMap(({ name, points }) => {
    const point = points.findLast(([ns]) => x(ns) <= offsetX);
    return point ? [`${name}: ${size(point[1])}`] : [];
  }).join("\n"));
}

function showLeftOut() {
  const { kernels_left_out } = report.explanation.kernel_breakdown;
  if (kernels_left_out > 0) report.left_out.push(`The kernels that took the least time (${count(kernels_left_out)}).`);
  $("#left-out ul").replaceChildren(...report.left_out.map((text) => element("li", "", text)));
  $("#left-out").hidden = isServed && report.left_out.length === 0;
  $("#left-out .note").textContent = isServed ? "The timeline above has every process." :
    "The timeline covers only the parts of the run that its tabs name. To see every span, run: opscope view FILE";
}
