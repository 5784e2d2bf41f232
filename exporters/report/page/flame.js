// The flame graph, with its root on top. A click on a frame makes it as wide as the graph.

const FRAME_HEIGHT = 21;
const NARROWEST_FRAME = 0.001;

function flameTree(rows, texts) {
  const nodes = [];
  for (const [parent, name, category, calls, host, device] of rows) {
    const node = { parent: nodes[parent], name: texts[name], category: report.categories[category] ?? "module",
      calls, host, device, children: [] };
    node.parent?.children.push(node);
    nodes.push(node);
  }
  return nodes[0];
}

function drawFlame(root, focus, time) {
  const frames = [];
  let depths = 0;
  function place(node, depth, left, width) {
    const frame = element("div", "", width > 0.015 ? node.name : "");
    Object.assign(frame.style, { top: `${depth * FRAME_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * width}%`,
      background: colorOf(node.name, node === root ? "" : node.category) });
    frame.onclick = () => drawFlame(root, node, time);
    setTip(frame, () => `${node.name}\n${duration(node[time])}, ${share(node[time], root[time])} of the total` +
      (node.calls > 0 ? `\nCalls: ${count(node.calls)}` : ""));
    frames.push(frame);
    depths = Math.max(depths, depth + 1);
  }
  function placeTree(node, depth, left) {
    place(node, depth, left, node[time] / focus[time]);
    for (const child of [...node.children].sort((a, b) => b[time] - a[time])) {
      if (child[time] / focus[time] >= NARROWEST_FRAME) placeTree(child, depth + 1, left);
      left += child[time] / focus[time];
    }
  }
  const above = [];
  for (let node = focus.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => place(node, depth, 0, 1));
  if (focus[time] > 0) placeTree(focus, above.length, 0);
  $("#flame .frames").replaceChildren(...frames);
  $("#flame .frames").style.height = `${depths * FRAME_HEIGHT}px`;
}

function showFlame({ by_module, by_call, by_function }, texts) {
  const trees = [["By module", by_module], ["By call", by_call], ["By function (estimated)", by_function]]
    .filter(([, rows]) => rows.length > 1);
  $("#flame .note").textContent = trees.length === 0 ? "The trace holds no spans of host threads." :
    "Click a frame to zoom in. Click a frame above it to zoom out." +
    (by_module.length > 0 ? "" : " To see time by module, record with --modules, or modules=True in Python.");
  $("#flame .frames").hidden = $("#flame .times").hidden = trees.length === 0;
  setTabs($("#flame .trees"), trees.map(([title]) => title), (index) => {
    const root = flameTree(trees[index][1], texts);
    const times = root.device > 0 ? [["Device time", "device"], ["Host time", "host"]] : [["Host time", "host"]];
    $("#flame .times").hidden = times.length === 1;
    setTabs($("#flame .times"), times.map(([title]) => title), (at) => drawFlame(root, root, times[at][1]));
  });
}
