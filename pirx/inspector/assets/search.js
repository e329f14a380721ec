// Search: through the lines in the source view, and through the rows in the listing.

const found = { lines: [], rows: new Set() };

// A quoted name is also found without its quotes.
function searchText(row) {
  let [spelt, unquoted] = ["", ""];
  for (const part of row.parts) {
    spelt += partText(part);
    unquoted += typeof part === "number" ? `%${values[part].bare}` : partText(part);
  }
  const extras = row.notes.length || row.attributes ? [...row.notes.map(partText), ...(row.attributes ?? []).flat()].join("\n") : "";
  const source = row.op === "yield" || row.region ? "" : sourceOf(row);
  return `${spelt}\n${unquoted === spelt ? "" : unquoted}\n${placeOf(row)}\n${source}\n${extras}`.toLowerCase();
}

// A query that ends in a whole name means that value: `%1` is not `%10`.
function findRows(query) {
  if (!query) return new Set();
  const last = query.slice(query.lastIndexOf("%"));
  const isLast = (name) => name.length === last.length && name.toLowerCase() === last;
  const named = new Set([...values.keys()].filter((id) => isLast(values[id].name) || isLast(`%${values[id].bare}`)));
  const matches = (row) => (!named.size || row.parts.some((part) => named.has(part))) && (row.text ??= searchText(row)).includes(query);
  return new Set([...rows.keys()].filter((index) => matches(rows[index])));
}

function findLines(query) {
  const inFile = ({ lines }, file) => lines.flatMap((text, index) => (text.toLowerCase().includes(query) ? [[file, index + 1]] : []));
  return query ? data.files.flatMap(inFile) : [];
}

function markMatches() {
  for (const line of byId("source").querySelectorAll(".match")) line.classList.remove("match");
  for (const [file, number] of found.lines) if (file === sourceView.file) byId(`line-${number}`).classList.add("match");
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  Object.assign(found, { lines: findLines(query), rows: findRows(query) });
  byId("matches").textContent = query ? "no match" : "";
  markMatches();
  drawListing();
  goToMatch(0);
}

// The position in `items` of the next after the present one, if `step` is 1; of the one before, if -1; or of the
// nearest from here on, if 0. `distance` says how far ahead an item is.
function nextAmong(items, distance, step) {
  const position = step < 0 ? items.findLastIndex((item) => distance(item) < 0) : items.findIndex((item) => distance(item) >= step);
  return position >= 0 ? position : step < 0 ? items.length - 1 : 0;
}

// It stays in the view that is open, unless only the other one has matches.
function goToMatch(step) {
  const isInSource = found.lines.length > 0 && (state.view === "source" || !found.rows.size);
  const items = isInSource ? found.lines : [...found.rows];
  if (!items.length) return;
  openView(isInSource ? "source" : "listing");
  const distance = isInSource ? ([file, line]) => file - sourceView.file || line - sourceView.line : (index) => index - state.row;
  const position = nextAmong(items, distance, step);
  byId("matches").textContent = `${counted(position + 1)} of ${counted(items.length)}`;
  if (isInSource) selectLine(...items[position]);
  else select(items[position]);
}
