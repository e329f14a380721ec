// The dataflow of the block that holds the selection. Of a large block, the part nearest to the selection is drawn.

const NODE = { width: 132, height: 32, across: 146, down: 54 };
const MAX_NODES = 70;
const blockGraphs = new Map();

// A node is an op of the block, or a value that enters it. An op with regions also uses what they capture.
function blockGraph(head) {
  const nodes = [];
  const makers = new Map();
  const add = (node) => nodes[nodes.push({ ...node, order: nodes.length, sources: [], targets: [] }) - 1];
  const end = head === null ? rows.length : rows[head].end;
  for (let index = head === null ? 0 : head + 1; index < end; index = rows[index].end) {
    const row = rows[index];
    if (row.mark === "removed" && rows[head]?.mark !== "removed") continue;
    const used = new Set(row.uses);
    for (let inner = index + 1; inner < row.end; inner = rows[inner].end) rows[inner].uses.forEach((id) => used.add(id));
    for (const id of used) {
      const { name, type, row: definition } = values[id];
      if (!makers.has(id)) makers.set(id, add({ value: id, title: tail(name, 19), subtitle: type, isLeaf: isLeaf(definition) }));
    }
    const result = values[row.defines[0]];
    const title = row.op || row.parts.slice(0, result ? 2 : 1).map(partText).join("");
    const subtitle = !result ? "" : row.op && /^%\D.{0,11}$/.test(result.name) ? `${result.name} ${result.type}` : result.type;
    const node = add({ row: index, title, subtitle, isLeaf: isLeaf(index) });
    node.sources = [...new Set([...used].map((id) => makers.get(id)))];
    for (const source of node.sources) source.targets.push(node);
    for (const id of row.defines) makers.set(id, node);
  }
  return nodes;
}

// Nearness goes by the order of the ops: following edges would reach every layer that shares a mask or a size.
function nearest(nodes, centre) {
  if (nodes.length <= MAX_NODES) return nodes;
  const neighbours = new Set([...centre.sources, ...centre.targets.slice(0, 8)]);
  const distance = (node) => (neighbours.has(node) ? 1 : Math.abs(node.order - centre.order));
  const found = nodes.toSorted((a, b) => distance(a) - distance(b)).slice(0, MAX_NODES);
  return found.sort((a, b) => a.order - b.order);
}

// A constant or a weight gets a node beside each of its users, wherever in the program it was made.
function withLeaves(nodes, isWanted) {
  const copies = new Map(nodes.map((node) => [node, { ...node, targets: [] }]));
  return [...copies.values()].flatMap((node) => {
    const leaves = node.sources.filter((source) => source.isLeaf && isWanted(source)).map((leaf) => ({ ...leaf, targets: [] }));
    node.sources = [...node.sources.filter((source) => copies.has(source)).map((source) => copies.get(source)), ...leaves];
    for (const source of node.sources) source.targets.push(node);
    return [...leaves, node];
  });
}

// Each node goes one layer below its lowest source, and then as near as it can to under its sources.
// A leaf takes the free column that is nearest to above its user.
function layOut(nodes) {
  const places = new Map(nodes.map((node) => [node, { layer: 0, x: 0 }]));
  const placed = (others) => others.map((other) => places.get(other));
  const isAttached = (node) => node.isLeaf && node.targets.length > 0;
  for (const node of nodes) places.get(node).layer = Math.max(-1, ...placed(node.sources).map((place) => place.layer)) + 1;
  for (const node of [...nodes].reverse()) {
    const below = placed(node.targets).map((place) => place.layer);
    if (below.length && below.length >= node.sources.length) places.get(node).layer = Math.min(...below) - 1;
  }
  const layers = [];
  for (const node of nodes) if (!isAttached(node)) (layers[places.get(node).layer] ??= []).push(node);
  for (const layer of layers.filter(Boolean)) {
    for (const node of layer) {
      const above = placed(node.sources.filter((source) => !isAttached(source)));
      places.get(node).x = above.length ? above.reduce((sum, place) => sum + place.x, 0) / above.length : Infinity;
    }
    layer.sort((a, b) => places.get(a).x - places.get(b).x || a.order - b.order);
    layer.forEach((node, column) => (places.get(node).x = (column - (layer.length - 1) / 2) * NODE.across));
  }
  for (const leaf of nodes.filter(isAttached)) {
    const [place, user] = placed([leaf, leaf.targets[0]]);
    const layer = (layers[place.layer] ??= []);
    const isTaken = (x) => placed(layer).some((other) => Math.abs(other.x - x) < NODE.across);
    let step = 0;
    while (isTaken(user.x + (step * NODE.across) / 2)) step = step > 0 ? -step : 1 - step;
    place.x = user.x + (step * NODE.across) / 2;
    layer.push(leaf);
  }
  return places;
}

function edgePath(from, to) {
  const [top, bottom] = [from.layer * NODE.down + NODE.height, to.layer * NODE.down];
  const span = to.layer - from.layer;
  const bow = span > 1 && Math.abs(from.x - to.x) < NODE.across ? Math.min(NODE.width * 0.7 + 6 * span, 150) : 0;
  const bend = bow ? 14 : (bottom - top) / 2;
  return `M${from.x},${top}C${from.x + bow},${top + bend} ${to.x + bow},${bottom - bend} ${to.x},${bottom}`;
}

function drawNode(node, place, isCurrent) {
  const short = (text) => (text.length > 19 ? `${text.slice(0, 18)}…` : text);
  const kind = node.row === undefined ? "outer" : hasChildren(node.row) ? "nests" : "";
  return graphic(
    "g",
    {
      class: `node ${kind} ${rows[node.row]?.mark ?? ""} ${isCurrent ? "current" : ""}`,
      transform: `translate(${place.x},${place.layer * NODE.down})`,
      ...(node.row === undefined ? { "data-value": node.value } : { "data-row": node.row }),
    },
    graphic("title", {}, `${node.title} ${node.subtitle}`),
    graphic("rect", { x: -NODE.width / 2, width: NODE.width, height: NODE.height, rx: 6 }),
    graphic("text", { y: node.subtitle ? 13 : 20 }, short(node.title)),
    graphic("text", { y: 26 }, short(node.subtitle)),
  );
}

function drawFlow() {
  const head = rows[state.row].region ? state.row : rows[state.row].parent;
  if (!blockGraphs.has(head)) blockGraphs.set(head, blockGraph(head));
  const all = blockGraphs.get(head).filter((node) => !node.isLeaf || (node.row === state.row && !node.targets.length));
  const selected = blockGraphs.get(head).find((node) => node.row === state.row);
  const centre = (selected?.isLeaf ? selected.targets[0] : undefined) ?? selected ?? all[0];
  const near = nearest(all, centre);
  const block = head === null ? "top level" : `${partText(rows[head].parts[0])} of ${rows[rows[head].parent].op}`;
  byId("flow-title").textContent = block + (near.length < all.length ? `: the nearest ${near.length} of ${all.length} nodes` : "");
  if (!centre) return byId("drawing").replaceChildren();

  const nodes = withLeaves(near, (leaf) => byId("leaves").checked || leaf === selected);
  const places = layOut(nodes);
  const width = 2 * Math.max(...[...places.values()].map((place) => Math.abs(place.x))) + NODE.across + 100;
  const height = (Math.max(...[...places.values()].map((place) => place.layer)) + 1) * NODE.down;
  const edges = nodes.flatMap((node) =>
    node.sources.map((source) => {
      const isNear = [node.row, source.row].includes(state.row);
      const [from, to] = [places.get(source), places.get(node)];
      const isLong = to.layer - from.layer > 1; // it may pass behind nodes that it has nothing to do with
      return graphic("path", { class: `edge ${isNear ? "near" : ""} ${isLong ? "long" : ""}`, d: edgePath(from, to) });
    }),
  );
  const boxes = nodes.map((node) => drawNode(node, places.get(node), node.row === state.row));
  const drawing = byId("drawing");
  drawing.replaceChildren(graphic("svg", { width, height, viewBox: `${-width / 2} -8 ${width} ${height}` }, ...edges, ...boxes));
  const { x, layer } = places.get(nodes.find((node) => node.order === centre.order));
  drawing.scrollTo(x + width / 2 - drawing.clientWidth / 2, layer * NODE.down - drawing.clientHeight / 2 + NODE.height);
}
