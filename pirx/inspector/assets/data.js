// The embedded data, what the reader has chosen, and the means to make elements.
// Text from the program only ever reaches the page as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows;
const values = data.values.map(([name, type, bare]) => ({ name, type, bare: bare ?? name.slice(1), row: null, users: [] }));
const state = { view: null, panel: "flow", row: 0, value: null, history: [] };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function graphic(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function indexRows() {
  const open = [];
  rows.forEach((row, index) => {
    row.defines ??= [];
    row.uses ??= [];
    row.notes ??= [];
    while (open.length && rows[open.at(-1)].depth >= row.depth) open.pop();
    row.parent = open.length ? open.at(-1) : null;
    for (const ancestor of open) rows[ancestor].end = index + 1;
    row.end = index + 1;
    open.push(index);
    for (const id of row.defines) values[id].row = index;
    if (!row.region) for (const id of new Set(row.uses)) values[id].users.push(index);
  });
  for (const [old, successor] of data.successors ?? []) values[old].successor = successor;
}

const hasChildren = (index) => rows[index].end > index + 1;
const contains = (outer, inner) => outer < inner && inner < rows[outer].end;
const partText = (part) => (typeof part === "number" ? values[part].name : typeof part === "string" ? part : part[1]);
const locationOf = (row) => data.locations[row.at] ?? ["", -1, 0];
const placeOf = (row) => locationOf(row)[0];
const isLeaf = (index) => Boolean(rows[index]?.op) && !rows[index].uses.length && rows[index].defines.length > 0 && !hasChildren(index);

function sourceOf(row) {
  const [, file, line] = locationOf(row);
  return data.files[file]?.lines[line - 1]?.trim() ?? "";
}

const counted = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const badge = ([style, text]) => element("span", `badge ${style}`, text);

// A long name or location is a path through a model's layers, and its end says the most.
const tail = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
const shortName = (name) => (name.length > 24 ? `%${tail(name.replace(/"$/, ""), 19)}` : name);
