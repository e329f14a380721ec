// The listing of ops. Only the rows in view exist in the document, so its size does not matter.

const ROW_HEIGHT = 22;
const INDENT = 14;
const SIGNS = { inserted: "+", removed: "−", changed: "~" };
let shownRows = [];

// In the listing, names are short and Tab skips them. The selection's panel has them in full, as buttons.
function drawParts(row, isFull) {
  return row.parts.map((part) => {
    if (typeof part === "string") return part;
    if (typeof part !== "number") return element("span", part[0], part[1]);
    const { name, type } = values[part];
    const isLink = definitionOf(part) !== null;
    const style = !isLink ? "" : part === state.value ? "value lit" : "value";
    const mention = element(isFull && isLink ? "button" : "span", style, isFull ? name : shortName(name));
    mention.title = `${name}: ${type}`;
    if (isLink) mention.dataset.value = part;
    return mention;
  });
}

// A value of a comparison's old program may have no row, and then its successor stands for it.
const definitionOf = (id) => values[id].row ?? values[values[id].successor]?.row ?? null;

function drawRow(index, position) {
  const row = rows[index];
  const fold = element("span", "fold", hasChildren(index) ? (row.folded ? "▸" : "▾") : "");
  const indent = element("span", "indent", fold);
  indent.style.width = `${row.depth * INDENT + 20}px`;
  const notes = [...notesOf(index), ...regionNotes(index)];
  if (row.folded) notes.push(["quiet", `${row.end - index - 1} rows`]);
  const contents = row.op === "constant" ? [] : row.defines.map(contentOf);
  const line = element(
    "div",
    `row ${row.mark ?? coverageOf(index)}`,
    ...(data.successors ? [element("span", "sign", SIGNS[row.mark] ?? "")] : []),
    indent,
    element("span", "code", ...drawParts(row, false)),
    ...notes.map(badge),
    element("span", "reading", contents.length && contents.every(Boolean) ? `→ ${contents.map(({ text }) => text).join("; ")}` : ""),
    element("span", "place", row.region || row.at === rows[shownRows[position - 1]]?.at ? "" : tail(placeOf(row), 26)),
  );
  line.classList.toggle("match", found.rows.has(index));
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
  if (listing.hidden) return;
  const first = Math.max(Math.floor(listing.scrollTop / ROW_HEIGHT) - 10, 0);
  const inView = shownRows.slice(first, first + Math.ceil(listing.clientHeight / ROW_HEIGHT) + 20);
  byId("rows").replaceChildren(...inView.map((index, offset) => drawRow(index, first + offset)));
  listing.setAttribute("aria-activedescendant", `row-${state.row}`);
}

function refold() {
  shownRows = [];
  for (let index = 0; index < rows.length; index = rows[index].folded ? rows[index].end : index + 1) shownRows.push(index);
  byId("rows").style.height = `${shownRows.length * ROW_HEIGHT}px`;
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

function scrollToShow(view, top, height) {
  const nearest = Math.max(Math.min(view.scrollTop, top), top + height - view.clientHeight);
  view.scrollTop = Math.abs(nearest - view.scrollTop) > 2 * height ? top - view.clientHeight / 2 : nearest;
}

function revealRow() {
  let wasHidden = false;
  for (let up = rows[state.row].parent; up !== null; up = rows[up].parent) {
    wasHidden ||= Boolean(rows[up].folded);
    rows[up].folded = false;
  }
  if (wasHidden) refold();
  scrollToShow(byId("listing"), shownRows.indexOf(state.row) * ROW_HEIGHT, ROW_HEIGHT);
  drawListing();
}

function moveInListing(step) {
  const position = shownRows.indexOf(state.row) + step;
  select(shownRows[Math.min(Math.max(position, 0), shownRows.length - 1)]);
}
