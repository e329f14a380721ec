// The listing. Only the rows in view exist in the document, so its size does not matter.
// Text from the program only ever reaches the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const rows = data.rows;
const values = data.values.map(([name, type]) => ({ name, type, row: null, users: [] }));
const ROW_HEIGHT = 22;
const INDENT = 14;
const state = { row: 0, value: null, shown: [], matches: new Set(), history: [] };

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function indexRows() {
  const open = [];
  rows.forEach((row, index) => {
    row.defines ??= [];
    row.uses ??= [];
    while (open.length && rows[open.at(-1)].depth >= row.depth) open.pop();
    row.parent = open.length ? open.at(-1) : null;
    for (const ancestor of open) rows[ancestor].end = index + 1;
    row.end = index + 1;
    open.push(index);
    for (const id of row.defines) values[id].row = index;
    if (!row.region) for (const id of new Set(row.uses)) values[id].users.push(index);
  });
}

const hasChildren = (index) => rows[index].end > index + 1;
const partText = (part) => (typeof part === "number" ? values[part].name : typeof part === "string" ? part : part[1]);
const placeOf = (row) => (row.at === undefined ? "" : data.locations[row.at][0]);

// A long name or location is a path through a model's layers, and its end says the most.
const tail = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
const shortName = (name) => (name.length > 24 ? `%${tail(name.replace(/"$/, ""), 19)}` : name);

function sourceOf(row) {
  const [, file, line] = data.locations[row.at] ?? ["", -1, 0];
  return data.files[file]?.lines[line - 1]?.trim() ?? "";
}

// In the listing, names are short and Tab skips them. The selection's panel has them in full, as buttons.
function drawParts(row, isFull) {
  return row.parts.map((part) => {
    if (typeof part === "string") return part;
    if (typeof part !== "number") return element("span", part[0], part[1]);
    const { name, type } = values[part];
    const mention = element(isFull ? "button" : "span", part === state.value ? "value lit" : "value", isFull ? name : shortName(name));
    mention.title = `${name}: ${type}`;
    mention.dataset.value = part;
    return mention;
  });
}

function drawRow(index, position) {
  const row = rows[index];
  const fold = element("span", "fold", hasChildren(index) ? (row.folded ? "▸" : "▾") : "");
  const indent = element("span", "indent", fold);
  indent.style.width = `${row.depth * INDENT + 20}px`;
  const notes = [...(row.notes ?? [])];
  if (row.folded) notes.push(["quiet", `${row.end - index - 1} rows`]);
  const line = element(
    "div",
    `row ${row.mark ?? ""}`,
    indent,
    element("span", "code", ...drawParts(row, false)),
    ...notes.map(([style, text]) => element("span", `badge ${style}`, text)),
    element("span", "place", row.region || row.at === rows[state.shown[position - 1]]?.at ? "" : tail(placeOf(row), 26)),
  );
  line.classList.toggle("match", state.matches.has(index));
  line.classList.toggle("selected", index === state.row);
  line.style.top = `${position * ROW_HEIGHT}px`;
  line.id = `row-${index}`;
  line.dataset.row = index;
  line.role = "treeitem";
  line.ariaLevel = row.depth + 1;
  line.ariaSelected = index === state.row;
  if (hasChildren(index)) line.ariaExpanded = !row.folded;
  return line;
}

function drawListing() {
  const listing = byId("listing");
  const first = Math.max(Math.floor(listing.scrollTop / ROW_HEIGHT) - 10, 0);
  const inView = state.shown.slice(first, first + Math.ceil(listing.clientHeight / ROW_HEIGHT) + 20);
  byId("rows").replaceChildren(...inView.map((index, offset) => drawRow(index, first + offset)));
  listing.setAttribute("aria-activedescendant", `row-${state.row}`);
}

function refold() {
  state.shown = [];
  for (let index = 0; index < rows.length; index = rows[index].folded ? rows[index].end : index + 1) {
    state.shown.push(index);
  }
  byId("rows").style.height = `${state.shown.length * ROW_HEIGHT}px`;
}

function setFolded(index, folded) {
  rows[index].folded = folded && hasChildren(index);
  refold();
  select(index);
}

function foldAll(folded) {
  rows.forEach((row, index) => (row.folded = folded && hasChildren(index) && !row.region));
  while (folded && rows[state.row].parent !== null) state.row = rows[state.row].parent;
  refold();
  select(state.row);
}

function select(index, value = null) {
  let wasHidden = false;
  for (let up = rows[index].parent; up !== null; up = rows[up].parent) {
    wasHidden ||= Boolean(rows[up].folded);
    rows[up].folded = false;
  }
  if (wasHidden) refold();
  Object.assign(state, { row: index, value });
  const listing = byId("listing");
  const top = state.shown.indexOf(index) * ROW_HEIGHT;
  const nearest = Math.max(Math.min(listing.scrollTop, top), top + ROW_HEIGHT - listing.clientHeight);
  const isFar = Math.abs(nearest - listing.scrollTop) > 2 * ROW_HEIGHT;
  listing.scrollTop = isFar ? top - listing.clientHeight / 2 : nearest;
  drawListing();
  drawPanels();
}

function jump(index, value = null) {
  state.history.push([state.row, state.value]);
  select(index, value);
}

const goToDefinition = (id) => jump(values[id].row ?? state.row, id);

function goToNextUse() {
  const id = state.value ?? rows[state.row].defines[0];
  const users = values[id]?.users ?? [];
  if (users.length) jump(users.find((index) => index > state.row) ?? users[0], id);
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  state.matches = new Set();
  rows.forEach((row, index) => {
    row.text ??= [row.parts.map(partText).join(""), placeOf(row), ...(row.notes ?? []).map(partText)].join(" ").toLowerCase();
    if (query && row.text.includes(query)) state.matches.add(index);
  });
  byId("matches").textContent = query ? "no match" : "";
  if (state.matches.size) goToMatch(0);
  else drawListing();
}

// `step` is 1 for the next match, -1 for the previous one, and 0 for the nearest from here on.
function goToMatch(step) {
  const matches = [...state.matches];
  if (!matches.length) return;
  const found = step < 0 ? matches.findLastIndex((i) => i < state.row) : matches.findIndex((i) => i >= state.row + step);
  const position = found >= 0 ? found : step < 0 ? matches.length - 1 : 0;
  byId("matches").textContent = `${position + 1} of ${matches.length}`;
  select(matches[position]);
}

function move(step) {
  const position = state.shown.indexOf(state.row) + step;
  select(state.shown[Math.min(Math.max(position, 0), state.shown.length - 1)]);
}

const pageRows = () => Math.floor(byId("listing").clientHeight / ROW_HEIGHT);

const LISTING_KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(pageRows()),
  PageUp: () => move(-pageRows()),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowRight: () => (rows[state.row].folded ? setFolded(state.row, false) : hasChildren(state.row) && move(1)),
  ArrowLeft: () =>
    hasChildren(state.row) && !rows[state.row].folded ? setFolded(state.row, true) : select(rows[state.row].parent ?? state.row),
};

const PAGE_KEYS = {
  "/": () => byId("search").select(),
  n: () => goToMatch(1),
  N: () => goToMatch(-1),
  d: () => rows[state.row].uses.length && goToDefinition(rows[state.row].uses[0]),
  u: goToNextUse,
  b: () => state.history.length && select(...state.history.pop()),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  let action = PAGE_KEYS[event.key] ?? (event.target === byId("listing") && LISTING_KEYS[event.key]);
  if (event.target === byId("search")) {
    const leave = () => byId("listing").focus();
    action = { Enter: () => goToMatch(event.shiftKey ? -1 : 1), Escape: leave, ArrowDown: leave }[event.key];
  }
  if (action) {
    event.preventDefault();
    action();
  }
}

function onClick(event) {
  const target = event.target.closest("[data-value], [data-row]");
  if (!target) return;
  const { value, row } = target.dataset;
  const line = target.closest(".row");
  if (line) state.row = Number(line.dataset.row);
  if (event.target.matches(".fold")) setFolded(Number(row), !rows[row].folded);
  else if (row === undefined) goToDefinition(Number(value));
  else jump(Number(row), value === undefined ? null : Number(value));
  if (!target.isConnected) byId("listing").focus();
}

function toggleTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function start() {
  indexRows();
  refold();
  startPanels();
  byId("listing").addEventListener("scroll", drawListing);
  byId("search").addEventListener("input", search);
  byId("fold-all").addEventListener("click", () => foldAll(true));
  byId("unfold-all").addEventListener("click", () => foldAll(false));
  byId("theme").addEventListener("click", toggleTheme);
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  new ResizeObserver(drawListing).observe(byId("listing"));
  const firstOp = Math.max(rows.findIndex((row) => row.op && row.uses.length), 0);
  select(data.headlines.find((headline) => headline.row !== null)?.row ?? data.loops[0]?.row ?? firstOp);
  if (window === window.top) byId("listing").focus();
}
