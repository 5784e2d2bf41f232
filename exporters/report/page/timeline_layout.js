// Turns a timeline's data into tracks with rows of spans, and gives each track its place.
const ROW = 19;
const TRACK_PADDING = 5;
const FOLDED_ROWS = 12;
const STEPS = -1;
const THREAD = 0;

// Both lists are in time order.
function markCritical(row, path) {
  let at = 0;
  for (const span of row) {
    while (at < path.length && path[at].end <= span.begin) at++;
    span.critical = at < path.length && path[at].begin < span.end;
  }
}

// Steps come first, then threads, then streams. In a served timeline, a span with a `count` above 1 stands for that many
// short ones, and has the name of the longest.
function tracksAndSpansOf(data, texts) {
  const tracks = new Map(data.tracks.map((track) => {
    const name = texts[track.name] + (track.kind === THREAD ? ` ${track.tid}` : "");
    return [track.index, { process: 0, ...track, title: track.lane > 0 ? `${name} +${track.lane}` : name, rows: [], path: [] }];
  }));
  const colors = new Map();
  const spans = data.spans.map(([index, depth, begin, length, nameId, categoryId, details, tid, ns, many = 1]) => {
    const [name, category, key] = [texts[nameId], report.categories[categoryId] ?? "lost", 16 * nameId + categoryId];
    if (!colors.has(key)) colors.set(key, colorOf(name, category));
    return { track: tracks.get(index), depth, begin, end: begin + length, name, category, color: colors.get(key),
      details: texts[details], launch: tid ? { tid, ns } : null, count: many };
  }).sort((a, b) => a.begin - b.begin || a.depth - b.depth);
  for (const span of spans) (span.track.rows[span.depth] ??= []).push(span);
  for (const [index, begin, length] of data.critical_path.toSorted((a, b) => a[1] - b[1])) tracks.get(index).path.push({ begin, end: begin + length });
  for (const { rows, path } of tracks.values()) rows.forEach((row) => markCritical(row, path));
  return { tracks: [...tracks.values()], spans };
}

// Ranks come in the order of their numbers, and other processes after them.
const rankIn = (title) => Number(/^rank (\d+)/.exec(title)?.[1] ?? Number.MAX_SAFE_INTEGER);

// Sorts the tracks, and returns their height. A deep track is folded unless its index is in `unfolded`.
function placeTracks(tracks, unfolded, processTitles) {
  const ranks = processTitles?.map(rankIn) ?? [];
  tracks.sort((a, b) => ranks[a.process] - ranks[b.process] || a.process - b.process || a.kind - b.kind || a.tid - b.tid || a.lane - b.lane || a.index - b.index);
  let height = 0;
  tracks.forEach((track, at) => {
    track.heading = track.process !== tracks[at - 1]?.process && processTitles?.[track.process];
    if (track.heading) height += ROW + TRACK_PADDING;
    track.shownRows = unfolded.has(track.index) ? track.rows.length : Math.min(track.rows.length, FOLDED_ROWS);
    track.top = height;
    height += track.shownRows * ROW + 2 * TRACK_PADDING;
  });
  return height;
}

const topOf = (span) => span.track.top + TRACK_PADDING + span.depth * ROW;
const isSameSpan = (a, b) => a.track.index === b.track.index && a.depth === b.depth && a.begin === b.begin && a.end === b.end;

// The same rules as the server's search: "id=4" does not find "id=41", and a step is found only by its number.
function isMatch({ track, name, details }, words) {
  if (track.kind === STEPS) return words === name || words === name.replace(/^\S+/, "step");
  const text = `${name}\n${details}`.toLowerCase();
  if (!/\d$/.test(words)) return text.includes(words);
  for (let at = text.indexOf(words); at >= 0; at = text.indexOf(words, at + 1)) if (!/\d/.test(text.charAt(at + words.length))) return true;
  return false;
}
