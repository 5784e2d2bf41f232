// The timeline of threads and streams: zoom, pan, search, and a span's details on a click.

const ROW = 19;
const TRACK_PADDING = 5;
const GUTTER = 150;
const TALLEST_TIMELINE = 478;
const SHORTEST_VIEW_NS = 50;
const THREAD = 0;

// Both lists are in time order.
function markCritical(row, path) {
  let at = 0;
  for (const span of row) {
    while (at < path.length && path[at].end <= span.begin) at++;
    span.critical = at < path.length && path[at].begin < span.end;
  }
}

// Lays out an excerpt: sorts its spans into rows, and gives each track its position. Threads come before streams.
function layOut(excerpt) {
  const tracks = new Map(excerpt.tracks.map((track) => {
    const name = report.texts[track.name] + (track.kind === THREAD ? ` ${track.tid}` : "");
    return [track.index, { ...track, title: track.lane > 0 ? `${name} +${track.lane}` : name, rows: [], path: [] }];
  }));
  const spans = excerpt.spans.map(([index, depth, begin, length, nameId, categoryId, details, tid, ns]) => {
    const [name, category] = [report.texts[nameId], report.categories[categoryId] ?? "lost"];
    return { track: tracks.get(index), depth, begin, end: begin + length, name, category, color: colorOf(name, category),
      details: report.texts[details], launch: tid === undefined ? null : { tid, ns } };
  }).sort((a, b) => a.begin - b.begin || a.depth - b.depth);
  for (const span of spans) (span.track.rows[span.depth] ??= []).push(span);
  for (const [index, begin, length] of excerpt.critical_path.toSorted((a, b) => a[1] - b[1])) tracks.get(index).path.push({ begin, end: begin + length });
  for (const { rows, path } of tracks.values()) rows.forEach((row) => markCritical(row, path));
  const ordered = [...tracks.values()].sort((a, b) => a.kind - b.kind || a.tid - b.tid || a.lane - b.lane);
  let height = 0;
  for (const track of ordered) {
    track.top = height;
    height += track.rows.length * ROW + 2 * TRACK_PADDING;
  }
  return { tracks: ordered, spans, height };
}

const topOf = (span) => span.track.top + TRACK_PADDING + span.depth * ROW;

class Timeline {
  canvas = $("#timeline .tracks canvas");
  scroller = $("#timeline .tracks");
  search = $("#timeline input[type=search]");
  onlyPath = $("#timeline .only-path input");

  constructor() {
    this.scroller.onscroll = () => this.draw();
    this.onlyPath.onchange = () => this.draw();
    this.search.oninput = () => this.find();
    this.search.onkeydown = ({ key, shiftKey }) => key === "Enter" && this.goToMatch(shiftKey ? -1 : 1);
    $("#timeline .zoom-in").onclick = () => this.zoom(0.5);
    $("#timeline .zoom-out").onclick = () => this.zoom(2);
    $("#timeline .reset").onclick = () => this.look(0, Infinity);
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => this.onPress(event);
    this.canvas.ondblclick = (event) => this.frame(this.spanAt(event));
    this.canvas.onkeydown = ({ key }) => {
      if (key === "w" || key === "s") this.zoom(key === "w" ? 0.7 : 1.4);
      if (key === "a" || key === "d") this.pan(key === "a" ? -100 : 100);
    };
    setTip(this.canvas, (event) => {
      const span = event.buttons === 0 && this.spanAt(event);
      return span && `${span.name}\n${duration(span.end - span.begin)}`;
    });
  }

  showProcess({ timelines }) {
    const parts = document.querySelectorAll("#timeline :is(.axis, .tracks, .only-path, input, .buttons, .range, .matches, .details)");
    for (const part of parts) part.hidden = timelines.length === 0;
    this.excerpt = null;
    $("#timeline .note span").textContent = "The trace has no timeline. Record in trace or flight mode.";
    setTabs($("#timeline .tabs"), timelines.map(({ title }) => title), (index) => this.show(timelines[index]));
  }

  show(excerpt) {
    Object.assign(this, layOut(excerpt), { excerpt, from: 0, length: excerpt.length_ns });
    $("#timeline .only-path").hidden = excerpt.critical_path.length === 0;
    this.onlyPath.checked &&= excerpt.critical_path.length > 0;
    const visible = Math.min(this.height, TALLEST_TIMELINE);
    this.canvas.style.height = `${visible}px`;
    $("#timeline .height").style.height = `${this.height - visible}px`;
    $("#timeline .note span").textContent = (excerpt.missing && `Left out: ${excerpt.missing} `) +
      (excerpt.critical_path.length > 0 ? "The red line above a track is the critical path. Where it is missing, the path is in another process or step. " : "") +
      "Scroll or press W and S to zoom, drag to move, click a span for its details.";
    this.select(null);
    this.find();
  }

  get pixelsPerNs() { return Math.max(this.canvas.clientWidth - GUTTER, 1) / this.length; }

  look(from, length) {
    this.length = Math.min(Math.max(length, SHORTEST_VIEW_NS), this.excerpt.length_ns);
    this.from = clamp(from, 0, this.excerpt.length_ns - this.length);
    this.draw();
  }

  // Zooms around `place` (0 is the left edge and 1 the right), so that the time there stays where it is.
  zoom(factor, place = 0.5) {
    const length = Math.max(this.length * factor, SHORTEST_VIEW_NS);
    this.look(this.from + (this.length - length) * place, length);
  }

  pan(pixels) { this.look(this.from + pixels / this.pixelsPerNs, this.length); }

  frame(span) {
    if (span) this.look(span.begin - (span.end - span.begin), 3 * (span.end - span.begin));
  }

  // The wheel scrolls as usual over the tracks' names, and when the view cannot zoom out any further.
  onWheel(event) {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.offsetX < GUTTER || (!sideways && event.deltaY > 0 && this.length >= this.excerpt.length_ns)) return;
    event.preventDefault();
    if (sideways) this.pan(event.deltaX);
    else this.zoom(Math.exp(clamp(event.deltaY, -200, 200) / 300), (event.offsetX - GUTTER) / this.pixelsPerNs / this.length);
  }

  onPress(press) {
    const [from, scrolled] = [this.from, this.scroller.scrollTop];
    let dragged = false;
    this.canvas.setPointerCapture(press.pointerId);
    this.canvas.onpointermove = (move) => {
      const [right, down] = [move.clientX - press.clientX, move.clientY - press.clientY];
      dragged ||= Math.hypot(right, down) > 3;
      if (!dragged) return;
      this.scroller.scrollTop = scrolled - down;
      this.look(from - right / this.pixelsPerNs, this.length);
    };
    this.canvas.onpointerup = this.canvas.onpointercancel = (release) => {
      this.canvas.onpointermove = this.canvas.onpointerup = this.canvas.onpointercancel = null;
      if (!dragged && release.type === "pointerup") this.select(this.spanAt(release));
    };
  }

  // A span also counts as hit from two pixels away, so that thin spans can be clicked.
  spanAt({ offsetX, offsetY }) {
    const y = offsetY + this.scroller.scrollTop;
    const track = offsetX >= GUTTER && this.tracks.findLast(({ top }) => top <= y);
    const row = (track && track.rows[Math.floor((y - track.top - TRACK_PADDING) / ROW)]) || [];
    const ns = this.from + (offsetX - GUTTER) / this.pixelsPerNs;
    const within = (slack) => row.find(({ begin, end }) => begin - slack <= ns && ns <= end + slack);
    return within(0) ?? within(2 / this.pixelsPerNs);
  }

  find() {
    const words = this.search.value.toLowerCase();
    for (const span of this.spans) span.matches = `${span.name}\n${span.details}`.toLowerCase().includes(words);
    this.matches = words ? this.spans.filter((span) => span.matches) : [];
    const total = this.matches.reduce((sum, { begin, end }) => sum + end - begin, 0);
    $("#timeline .matches").textContent = words && `${count(this.matches.length)} found` +
      (this.matches.length > 0 ? `, ${duration(total)}. Press Enter for the next match` : "");
    this.draw();
  }

  goToMatch(direction) {
    const at = this.matches.indexOf(this.selected);
    const span = this.matches.at((at < 0 && direction < 0 ? -1 : at + direction) % this.matches.length);
    if (!span) return;
    this.scroller.scrollTop = topOf(span) - this.canvas.clientHeight / 2;
    this.select(span);
    this.frame(span);
  }

  // Outermost first.
  spansAround({ tid, ns }) {
    return this.spans.filter(({ track, begin, end }) => track.kind === THREAD && track.tid === tid && track.lane === 0 && begin <= ns && ns < end);
  }

  select(span) {
    this.selected = span;
    this.launchers = span?.launch ? this.spansAround(span.launch) : [];
    $("#timeline .details").hidden = !span;
    this.draw();
    if (!span) return;
    const facts = [["Duration", duration(span.end - span.begin)], ["Start", `${((this.excerpt.begin_ns + span.begin) / 1e9).toFixed(6)} s`], ["Category", span.category],
      ["Track", span.track.title]];
    if (span.critical) facts.push(["Critical path", "yes"]);
    if (this.launchers.length > 0) facts.push(["Launched by", this.launchers.slice(-3).map(({ name }) => name).join(" › ")]);
    for (const line of span.details.split("\n").filter(Boolean)) {
      const [key, ...rest] = line.split(": ");
      facts.push([key, key === "Call stack" ? rest.join(": ").replaceAll(";", "\n") : rest.join(": ")]);
    }
    $("#timeline .details h3").textContent = span.name;
    $("#timeline .details dl").replaceChildren(...facts.flatMap(([key, value]) => [element("dt", "", key), element("dd", "", value)]));
  }

  draw() {
    if (!this.excerpt) return;
    const scale = this.pixelsPerNs;
    this.dimText = theme("soft");
    const x = (ns) => GUTTER + (ns - this.from) * scale;
    const { pen, width, height } = surface(this.canvas);
    this.drawAxis(pen, x, height);
    const scrolled = this.scroller.scrollTop;
    pen.translate(0, -scrolled);
    const visible = this.tracks.filter(({ top, rows }) => top < scrolled + height && top + (rows.length + 1) * ROW > scrolled);
    for (const track of visible) track.rows.forEach((row) => this.drawRow(pen, x, width, row));
    pen.fillStyle = theme("path");
    for (const { top, path } of visible) {
      for (const { begin, end } of path) {
        const [left, right] = [Math.max(x(begin), GUTTER), Math.min(x(end), width)];
        if (left <= right) pen.fillRect(left, top + 1, Math.max(right - left, 0.5), TRACK_PADDING - 2);
      }
    }
    if (this.selected) this.drawSelection(pen, x, width);
    pen.clearRect(0, 0, GUTTER, this.height);
    for (const { top, title } of visible) {
      pen.fillStyle = theme("line");
      if (top > 0) pen.fillRect(0, top, width, 1);
      pen.fillStyle = theme("text");
      pen.fillText(title.length > 26 ? `${title.slice(0, 15)}…${title.slice(-10)}` : title, 0, top + TRACK_PADDING + ROW / 2, GUTTER - 8);
    }
    $("#timeline .range").textContent = `Showing ${duration(this.length)} of ${duration(this.excerpt.length_ns)}.`;
  }

  drawAxis(pen, x, height) {
    const axis = surface($("#timeline .axis"));
    // The labels count from the start of the trace, as --from and --to do.
    const zero = this.excerpt.begin_ns;
    const { step, values } = ticks(zero + this.from, zero + this.from + this.length, (axis.width - GUTTER) / 110);
    axis.pen.fillStyle = theme("soft");
    pen.fillStyle = theme("line");
    for (const ns of values) {
      const place = x(ns - zero);
      if (place < axis.width - 50) axis.pen.fillText(tickLabel(ns, step, zero + this.from + this.length), place, axis.height / 2);
      pen.fillRect(Math.round(place), 0, 1, height);
    }
  }

  drawRow(pen, x, width, row) {
    let painted = 0;
    for (const span of row) {
      const [left, right] = [Math.max(Math.round(x(span.begin)), GUTTER), Math.min(Math.round(x(span.end)), width)];
      const found = span.matches && this.matches.length > 0;
      if (right < left || (right < painted && !found)) continue;
      painted = left + Math.max(right - left, 1);
      const bright = span.matches && (span.critical || !this.onlyPath.checked);
      pen.globalAlpha = bright ? 1 : 0.2;
      pen.fillStyle = span.color;
      pen.fillRect(left, topOf(span), right - left > 3 ? right - left - 1 : painted - left, ROW - 1);
      if (right - left < 28) continue;
      pen.save();
      pen.beginPath();
      pen.rect(left, topOf(span), right - left - 3, ROW);
      pen.clip();
      pen.globalAlpha = 1;
      pen.fillStyle = bright ? "#161b28" : this.dimText;
      pen.fillText(span.name, left + 4, topOf(span) + ROW / 2);
      pen.restore();
    }
    pen.globalAlpha = 1;
  }

  drawSelection(pen, x, width) {
    const span = this.selected;
    const [left, right] = [span.begin, span.end].map((ns) => clamp(x(ns), 0, width + 2));
    pen.strokeStyle = theme("text");
    pen.lineWidth = 1.5;
    pen.strokeRect(left, topOf(span), Math.max(right - left, 1), ROW - 1);
    if (this.launchers.length === 0) return;
    pen.beginPath();
    pen.moveTo(x(span.launch.ns), topOf(this.launchers.at(-1)) + ROW);
    pen.lineTo(x(span.begin), topOf(span));
    pen.stroke();
  }
}
