// The timeline of threads and streams: zoom, pan, search, and a span's details on a click.

const GUTTER = 150;
// A taller timeline is drawn on a canvas of this height, which follows the page's scrolling.
const TALLEST_CANVAS = 3000;
const SHORTEST_VIEW_NS = 50;
const MOST_ARROWS = 120;

class Timeline {
  canvas = $("#timeline .tracks canvas");
  frameOfTracks = $("#timeline .tracks");
  unfolded = new Set();
  first = 0;
  tracks = [];
  spans = [];
  help = "Scroll or press W and S to zoom, drag to move, click a span for its details.";
  search = $("#timeline input[type=search]");
  onlyPath = $("#timeline .only-path input");

  constructor() {
    addEventListener("scroll", () => this.height > TALLEST_CANVAS && this.draw());
    this.onlyPath.onchange = () => this.draw();
    this.search.oninput = () => this.find();
    this.search.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && this.goToMatch(shiftKey ? -1 : 1));
    $("#timeline .details button").onclick = () => this.select(null);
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
      if (!span) return event.offsetX < GUTTER && this.trackAt(event)?.title;
      return `${span.count > 1 ? `${count(span.count)} spans, such as ` : ""}${span.name}\n${duration(span.end - span.begin)}`;
    });
  }

  setEmpty(isEmpty) {
    const parts = document.querySelectorAll("#timeline :is(.axis, .tracks, .only-path, input, .buttons, .range, .matches)");
    for (const part of parts) part.hidden = isEmpty;
    if (!isEmpty) return;
    this.excerpt = null;
    this.select(null);
    $("#timeline .note span").textContent = "The trace has no timeline. Record in trace or flight mode.";
  }

  showProcess({ timelines }) {
    this.setEmpty(timelines.length === 0);
    setTabs($("#timeline .tabs"), timelines.map(({ title }) => title), (index) => {
      Object.assign(this, { excerpt: timelines[index], from: 0, length: timelines[index].length_ns });
      this.showSpans(this.excerpt, report.texts);
      this.onlyPath.checked &&= this.hasPath;
      this.select(null);
      this.find();
    });
  }

  showSpans(data, texts) {
    Object.assign(this, tracksAndSpansOf(data, texts), { hasPath: data.critical_path.length > 0 });
    $("#timeline .only-path").hidden = !this.hasPath && !this.onlyPath.checked;
    $("#timeline .note span").textContent = (data.missing && `Left out: ${data.missing} `) +
      (this.hasPath ? "The red line above a track is the critical path. Where it is missing, the path is in another process or step. " : "") +
      this.help;
    this.place();
  }

  place() {
    this.height = placeTracks(this.tracks, this.unfolded, this.processTitles);
    this.canvas.style.height = `${clamp(this.height, ROW, TALLEST_CANVAS)}px`;
    this.frameOfTracks.style.minHeight = `${this.height}px`;
  }

  // How much of the timeline lies above the canvas.
  get scrolled() { return this.canvas.getBoundingClientRect().top - this.frameOfTracks.getBoundingClientRect().top; }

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
    const [from, scrolled] = [this.from, scrollY];
    let dragged = false;
    this.canvas.setPointerCapture(press.pointerId);
    this.canvas.onpointermove = (move) => {
      const [right, down] = [move.clientX - press.clientX, move.clientY - press.clientY];
      dragged ||= Math.hypot(right, down) > 3;
      if (!dragged) return;
      if (Math.abs(down) > 40) scrollTo(scrollX, scrolled - down + 40 * Math.sign(down));
      this.look(from - right / this.pixelsPerNs, this.length);
    };
    this.canvas.onpointerup = this.canvas.onpointercancel = (release) => {
      this.canvas.onpointermove = this.canvas.onpointerup = this.canvas.onpointercancel = null;
      if (!dragged && release.type === "pointerup") this.onClick(release);
    };
  }

  onClick(event) {
    const track = event.offsetX < GUTTER && this.trackAt(event);
    if (!track) return this.select(this.spanAt(event));
    if (!this.unfolded.delete(track.index)) this.unfolded.add(track.index);
    this.place();
    this.draw();
  }

  trackAt({ offsetY }) { return this.tracks.findLast(({ top }) => top <= offsetY + this.scrolled); }

  // A span also counts as hit from two pixels away, so that thin spans can be clicked.
  spanAt({ offsetX, offsetY }) {
    const track = offsetX >= GUTTER && this.trackAt({ offsetY });
    const depth = track && Math.floor((offsetY + this.scrolled - track.top - TRACK_PADDING) / ROW);
    const row = (track && depth < track.shownRows && track.rows[depth]) || [];
    const ns = this.from + (offsetX - GUTTER) / this.pixelsPerNs;
    const within = (slack) => row.find(({ begin, end }) => begin - slack <= ns && ns <= end + slack);
    return within(0) ?? within(2 / this.pixelsPerNs);
  }

  markMatches() {
    const words = this.search.value.toLowerCase();
    for (const span of this.spans) span.matches = !words || isMatch(span, words);
    this.matches = words ? this.spans.filter((span) => span.matches) : [];
  }

  showMatches(number, total) {
    $("#timeline .matches").textContent = this.search.value && `${count(number)} found` +
      (number > 0 ? `, ${duration(total)}. Press Enter for the next match` : "");
  }

  find() {
    this.markMatches();
    this.showMatches(this.matches.length, this.matches.reduce((sum, { begin, end }) => sum + end - begin, 0));
    this.draw();
  }

  goToMatch(direction) {
    const at = this.matches.indexOf(this.selected);
    const span = this.matches.at((at < 0 && direction < 0 ? -1 : at + direction) % this.matches.length);
    if (!span) return;
    this.reveal(span);
    this.frame(span);
  }

  reveal(span) {
    if (span.depth >= span.track.shownRows) this.unfolded.add(span.track.index);
    this.place();
    this.select(span);
    const y = this.frameOfTracks.getBoundingClientRect().top + topOf(span);
    if (y < 100 || y > 0.6 * innerHeight) scrollBy(0, y - 0.4 * innerHeight);
  }

  // Outermost first.
  launchersOf(span) {
    const { tid, ns } = span.launch ?? {};
    const thread = tid && this.tracks.find((track) => track.process === span.track.process && track.kind === THREAD && track.tid === tid && track.lane === 0);
    return span.launchers ??= thread ? thread.rows.flatMap((row) => row.find(({ begin, end }) => begin <= ns && ns < end) ?? []) : [];
  }

  select(span) {
    this.selected = span;
    $("#timeline .details").hidden = !span;
    this.draw();
    if (!span) return;
    const launchers = this.launchersOf(span).slice(-3).map(({ name }) => name).join(" › ");
    this.showDetails(span, (launchers && `Launched by: ${launchers}\n`) + span.details);
  }

  showDetails(span, lines) {
    const facts = [["Duration", duration(span.end - span.begin)], ["Start", `${((this.excerpt.begin_ns + span.begin) / 1e9).toFixed(6)} s`], ["Category", span.category],
      ["Track", span.track.title]];
    if (span.critical) facts.push(["Critical path", "yes"]);
    for (const line of lines.split("\n").filter(Boolean)) {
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
    const scrolled = this.scrolled;
    pen.translate(0, -scrolled);
    const visible = this.tracks.filter(({ top, shownRows }) => top < scrolled + height + ROW && top + (shownRows + 1) * ROW > scrolled);
    for (const track of visible) track.rows.slice(0, track.shownRows).forEach((row) => this.drawRow(pen, x, width, row));
    pen.fillStyle = theme("path");
    for (const { top, path } of visible) {
      for (const { begin, end } of path) {
        const [left, right] = [Math.max(x(begin), GUTTER), Math.min(x(end), width)];
        if (left <= right) pen.fillRect(left, top + 1, Math.max(right - left, 0.5), TRACK_PADDING - 2);
      }
    }
    this.drawArrows(pen, x);
    if (this.selected) this.drawSelection(pen, x, width);
    if (this.stretch) {
      pen.fillStyle = theme("stretch");
      pen.fillRect(x(this.stretch.begin), 0, Math.max(x(this.stretch.end) - x(this.stretch.begin), 1), this.height);
    }
    pen.clearRect(0, 0, GUTTER, this.height);
    for (const track of visible) this.drawTitle(pen, width, track);
    $("#timeline .range").textContent = `Showing ${duration(this.length)} of ${duration(this.excerpt.length_ns - this.first)}.`;
  }

  drawTitle(pen, width, { top, title, heading, rows, shownRows }) {
    pen.fillStyle = theme("line");
    if (top > 0) pen.fillRect(0, top, width, 1);
    if (heading) pen.fillRect(0, top - ROW - TRACK_PADDING, width, ROW + TRACK_PADDING);
    pen.fillStyle = theme("text");
    if (heading) pen.fillText(heading, 6, top - ROW / 2 - 2);
    // A long name goes on over the track's next row, if it has one.
    const lines = (shownRows > 2 && title.match(/\S.{0,22}(?= |$)|\S{23}/g)?.slice(0, 3)) ||
      [title.length > 26 ? `${title.slice(0, 15)}…${title.slice(-10)}` : title];
    lines.forEach((line, at) => pen.fillText(line, 0, top + TRACK_PADDING + (at + 0.5) * ROW, GUTTER - 8));
    if (rows.length <= FOLDED_ROWS) return;
    pen.fillStyle = theme("accent");
    pen.fillText(shownRows < rows.length ? `Show ${rows.length - shownRows} more levels` : "Show fewer levels", 0, top + TRACK_PADDING + (shownRows - 0.5) * ROW);
  }

  // Every launch gets an arrow while there are few enough to tell apart. The selected span's always does.
  drawArrows(pen, x) {
    const launched = this.spans.filter(({ launch, begin }) => launch && begin >= this.from && launch.ns <= this.from + this.length);
    this.arrows = 0;
    pen.strokeStyle = pen.fillStyle = theme("soft");
    pen.globalAlpha = 0.7;
    if (launched.length <= MOST_ARROWS) for (const span of launched) this.drawArrow(pen, x, span);
    pen.globalAlpha = 1;
  }

  drawArrow(pen, x, span) {
    const launcher = this.launchersOf(span).findLast(({ depth, track }) => depth < track.shownRows);
    if (!launcher) return;
    const [fromX, fromY, toX, toY] = [x(span.launch.ns), topOf(launcher) + ROW - 1, x(span.begin), topOf(span)];
    const angle = Math.atan2(toY - fromY, toX - fromX);
    pen.beginPath();
    pen.moveTo(fromX, fromY);
    pen.lineTo(toX, toY);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(toX, toY);
    for (const side of [-0.4, 0.4]) pen.lineTo(toX - 7 * Math.cos(angle + side), toY - 7 * Math.sin(angle + side));
    pen.fill();
    this.arrows++;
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
      if (right - left < 28 || span.count > 1) continue;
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
    pen.strokeStyle = pen.fillStyle = theme("text");
    pen.lineWidth = 1.5;
    pen.strokeRect(left, topOf(span), Math.max(right - left, 1), ROW - 1);
    this.drawArrow(pen, x, span);
  }
}
