// The timeline of a whole run. It asks the server for what the screen can show, and keeps its view in the address.
// Words to search for, for the findings whose cause has a name of its own.
const WORDS_OF_FINDINGS = { data_loading: "enumerate(DataLoader)", garbage_collection: "garbage collection",
  recompilation: "torch.compile: recompile", recompile_limit: "torch.compile: recompile", optimizer_step: "Optimizer.step#" };
const MOST_PROCESSES_AT_FIRST = 8;

async function ask(name, query = {}) {
  const response = await fetch(`${name}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Returns a function that runs `work`. Calls that come while it runs lead to one more run.
function oneAtATime(work) {
  let [running, isDue] = [null, false];
  async function run() {
    for (; isDue;) {
      isDue = false;
      await work().catch(showError);
    }
    running = null;
  }
  return () => {
    isDue = true;
    return running ??= run();
  };
}

const queryOfSpan = ({ track, depth, begin, end }) => ({ track: track.index, depth, begin, end });

class ServedTimeline extends Timeline {
  chooser = $("#timeline select");
  help = "Scroll or press W and S to zoom, drag to move, click a span for its details. To select a stretch, drag with Shift held, or along the time axis.";
  // A track keeps the rows that it has had, so that the tracks below it stay in place while the view moves.
  earlierTracks = new Map();
  hasJumped = false; // If so, the next address gets its own entry in the history, so that Back undoes the jump.
  load = oneAtATime(() => this.loadPicture());
  countMatches = oneAtATime(() => this.askSearch({}));

  constructor() {
    super();
    this.chooser.onchange = () => {
      this.earlierTracks.clear();
      this.look(this.from, this.length);
      showStretch(this.stretch, this.chooser.value);
    };
    this.onlyPath.onchange = () => this.look(this.from, this.length);
    $("#timeline .axis").onpointerdown = (event) => this.dragStretch(event);
    $("#timeline .take").hidden = false;
    $("#timeline .take").onclick = () => this.setStretch(this.window);
    $("#timeline .clear").onclick = () => this.setStretch(null);
    $("#timeline .table").onclick = () => $("#flame").scrollIntoView();
    addEventListener("hashchange", () => this.excerpt && this.readAddress());
    addEventListener("resize", () => this.excerpt && this.load());
  }

  get window() {
    const begin = Math.floor(this.from);
    return { begin, end: Math.max(Math.ceil(this.from + this.length), begin + 1) };
  }

  // Call it whenever the server has a new index. A view that reaches the end of a growing run stays at the end.
  async showOutline({ from_ns, to_ns, processes }) {
    const before = this.excerpt;
    this.setEmpty(to_ns === 0);
    if (to_ns === 0) return;
    const [wasWhole, wasAtEnd] = [before && this.length >= before.length_ns - this.first, before && this.from + this.length >= before.length_ns];
    Object.assign(this, { excerpt: { begin_ns: 0, length_ns: to_ns }, first: from_ns, titles: processes });
    if (to_ns !== before?.length_ns) this.earlierTracks.clear();
    if (this.chooser.length !== processes.length + 1) {
      const options = processes.map((title, index) => new Option(title, index)).sort((a, b) => rankIn(a.text) - rankIn(b.text));
      const chosen = before && this.chooser.length > 2 ? this.chooser.value : processes.length > MOST_PROCESSES_AT_FIRST ? options[0].value : "all";
      this.chooser.replaceChildren(new Option("All processes", "all"), ...options);
      this.chooser.value = chosen;
      this.chooser.hidden = processes.length < 2;
    }
    if (!before) this.readAddress();
    else this.look(wasAtEnd ? to_ns - this.length : this.from, wasWhole ? Infinity : this.length);
    if (before && this.search.value) this.countMatches();
    await this.load();
  }

  readAddress() {
    this.hasJumped = false;
    const given = new URLSearchParams(location.hash.slice(1));
    const [from, to] = ["from", "to"].map((name) => Number(given.get(name)));
    const [begin, end] = (given.get("stretch") ?? "").split("-").map(Number);
    const [track, depth, spanBegin, spanEnd] = (given.get("span") ?? "").split("-").map(Number);
    if ([...this.chooser.options].some(({ value }) => value === given.get("process"))) this.chooser.value = given.get("process");
    this.search.value = given.get("search") ?? "";
    this.onlyPath.checked = given.has("path");
    this.wanted = given.has("span") ? { track: { index: track }, depth, begin: spanBegin, end: spanEnd } : null;
    this.earlierTracks.clear();
    this.look(to > from ? from : 0, to > from ? to - from : Infinity);
    this.setStretch(end > begin ? { begin, end } : null);
    this.find();
  }

  // Browsers refuse to change the address many times a second.
  writeAddress() {
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => {
      const { begin, end } = this.window;
      const isWhole = this.length >= this.excerpt.length_ns - this.first;
      const view = { from: !isWhole && begin, to: !isWhole && end, process: !this.chooser.hidden && this.chooser.value,
        search: this.search.value || false, path: this.onlyPath.checked && 1,
        stretch: Boolean(this.stretch) && `${this.stretch.begin}-${this.stretch.end}`,
        span: Boolean(this.selected) && Object.values(queryOfSpan(this.selected)).join("-") };
      const address = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value !== false))}`;
      if (this.hasJumped && address !== location.hash) history.pushState(null, "", address);
      else history.replaceState(null, "", address);
      this.hasJumped = false;
    }, 100);
  }

  look(from, length) {
    this.length = Math.min(Math.max(length, SHORTEST_VIEW_NS), this.excerpt.length_ns - this.first);
    this.from = clamp(from, this.first, this.excerpt.length_ns - this.length);
    if (length === Infinity) this.earlierTracks.clear();
    this.draw();
    this.writeAddress();
    return this.load();
  }

  async loadPicture() {
    const { begin, end } = this.window;
    const process = this.chooser.value;
    const pixels = clamp(this.canvas.clientWidth - GUTTER, 1, 8192);
    const data = await ask("picture", { from: begin, to: end, pixels, process });
    this.processTitles = process === "all" && this.titles.length > 1 ? this.titles : null;
    this.showSpans(data, data.texts);
    const now = new Set(this.tracks.map(({ index }) => index));
    for (const track of this.earlierTracks.values()) if (!now.has(track.index)) this.tracks.push({ ...track, rows: [], path: [] });
    for (const track of this.tracks) {
      track.rows.length = Math.max(track.rows.length, this.earlierTracks.get(track.index)?.rows.length ?? 0);
      this.earlierTracks.set(track.index, { ...track, rows: new Array(track.rows.length) });
    }
    this.place();
    this.markMatches();
    const wanted = this.wanted ?? this.selected;
    const same = wanted && this.spans.find((span) => span.count === 1 && isSameSpan(span, wanted));
    if (same && this.wanted) this.reveal(same);
    const isLatest = begin === this.window.begin && end === this.window.end;
    if (same || isLatest) this.wanted = null;
    if (this.selected) this.selected = same || { ...this.selected, launchers: null, track: this.tracks.find(({ index }) => index === this.selected.track.index) ?? this.selected.track };
    this.draw();
    this.canvas.dataset.shows = `${begin}-${end}`;
  }

  showProcessOf({ process }) {
    $("#tip").hidden = true;
    if (this.chooser.value !== "all") this.chooser.value = process;
    this.earlierTracks.clear();
  }

  goTo(place) {
    if (!this.excerpt) return;
    this.hasJumped = true;
    this.showProcessOf(place);
    this.select(null);
    const margin = (place.end - place.begin) / 50;
    $("#timeline").scrollIntoView();
    return this.look(place.begin - margin, place.end - place.begin + 2 * margin);
  }

  async goToFinding(finding, place) {
    this.search.value = WORDS_OF_FINDINGS[finding.kind] ?? "";
    const { found } = await this.askSearch({ go: "longest" });
    if (!found) this.search.value = "";
    this.find();
    const isInStep = finding.steps || finding.kind === "data_loading" || finding.kind === "optimizer_step";
    $("#timeline").scrollIntoView();
    return found && !isInStep ? this.goToSpan(found) : this.goTo(place);
  }

  goToSpan(found) {
    this.hasJumped = true;
    this.showProcessOf(found);
    this.wanted = { ...found, track: { index: found.track } };
    this.frame(found);
  }

  async askSearch(query) {
    const words = this.search.value;
    const result = words ? await ask("search", { words, ...query }) : { count: 0 };
    if (words === this.search.value) this.showMatches(result.count, result.total_ns);
    return result;
  }

  find() {
    this.markMatches();
    this.draw();
    this.writeAddress();
    this.countMatches();
  }

  // Goes on from the selected span, or else from the edge of the view.
  async goToMatch(direction) {
    const edge = direction > 0 ? this.window.begin : this.window.end;
    const start = this.wanted ?? this.selected;
    const from = start ? queryOfSpan(start) : { track: 0, depth: 0, begin: edge, end: edge };
    const { found } = await this.askSearch({ go: direction > 0 ? "next" : "previous", ...from });
    if (found) this.goToSpan(found);
  }

  onClick(event) {
    const span = this.spanAt(event);
    if (span && (span.count > 1 || span.track.kind === STEPS)) this.goTo({ ...span, process: span.track.process });
    if (!(span?.count > 1)) super.onClick(event);
  }

  async select(span) {
    this.selected = span;
    $("#timeline .details").hidden = !span;
    this.draw();
    if (this.excerpt) this.writeAddress();
    if (!span) return;
    this.showDetails(span, span.details && `${span.category === "cpu_op" ? "Module" : "Arguments"}: ${span.details}`);
    const { lines } = await ask("details", queryOfSpan(span));
    if (lines && this.selected && isSameSpan(this.selected, span)) this.showDetails(span, lines);
  }

  onPress(press) {
    if (press.shiftKey) this.dragStretch(press);
    else super.onPress(press);
  }

  dragStretch(press) {
    const { target } = press;
    const timeAt = ({ offsetX }) => Math.round(clamp(this.from + (offsetX - GUTTER) / this.pixelsPerNs, this.from, this.from + this.length));
    const start = timeAt(press);
    const stretchTo = (event) => ({ begin: Math.min(start, timeAt(event)), end: Math.max(start, timeAt(event)) });
    target.setPointerCapture(press.pointerId);
    target.onpointermove = (move) => {
      this.stretch = stretchTo(move);
      this.draw();
    };
    target.onpointerup = target.onpointercancel = (release) => {
      target.onpointermove = target.onpointerup = target.onpointercancel = null;
      const stretch = stretchTo(release);
      this.setStretch(stretch.end > stretch.begin ? stretch : null);
    };
  }

  setStretch(stretch) {
    this.stretch = stretch;
    $("#timeline .stretch").hidden = !stretch;
    if (stretch) {
      $("#timeline .stretch span").textContent = `Selected ${duration(stretch.end - stretch.begin)}, from ${(stretch.begin / 1e9).toFixed(6)} s.`;
      $("#timeline .stretch a").href = `download?from=${stretch.begin}&to=${stretch.end}`;
    }
    this.draw();
    this.writeAddress();
    showStretch(stretch, this.chooser.value);
  }
}
