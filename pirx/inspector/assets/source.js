// The Python source, with the counts, values and time of each line beside it.

const MAX_READINGS = 4;
const lineRows = data.files.map(() => new Map()); // for each file: a line's number, and the rows that come from it
const lineTimes = new Map();
const sourceView = { file: null, line: null };

function indexLines() {
  rows.forEach((row, index) => {
    const [, file, line] = locationOf(row);
    if (!data.files[file]?.lines[line - 1]) return;
    if (!lineRows[file].has(line)) lineRows[file].set(line, []);
    lineRows[file].get(line).push(index);
  });
  for (const [index, text] of recorded?.times ?? []) lineTimes.set(rows[index].at, text);
}

const hasSource = (index) => lineRows[locationOf(rows[index])[1]]?.has(locationOf(rows[index])[2]) ?? false;
const isWork = (index) => Boolean(rows[index].op) && rows[index].op !== "yield" && !isLeaf(index);

// The row that best stands for a line: its loop or branch, else its last op.
function chiefRow(indices) {
  const control = indices.find((index) => rows[index].op === "while" || writtenBranches.has(index));
  return control ?? indices.findLast(isWork) ?? indices[0];
}

function lineCoverage(indices) {
  const marks = indices.map((index) => rows[index].mark).filter(Boolean);
  if (marks.length) return marks.every((mark) => mark === marks[0]) ? marks[0] : "changed";
  if (!recorded) return "";
  const work = indices.filter((index) => isWork(index) && !(rows[index].op === "if" && !writtenBranches.has(index)));
  const states = work.map((index) => coverageOf(index) || "covered");
  return ["covered", "later", "uncovered"].find((kind) => states.includes(kind)) ?? "";
}

function countBadges(indices) {
  const ran = indices.filter((index) => !isLater(index) && timesRun(index) > 0);
  const total = (regions) => regions.reduce((sum, region) => sum + timesEntered(region), 0);
  const branches = ran.filter((index) => writtenBranches.has(index));
  const loops = ran.filter((index) => rows[index].op === "while");
  const sides = [total(branches.map((index) => index + 1)), total(branches.map((index) => rows[index + 1].end))];
  const chosen = loops.map(chosenIn).find(Boolean);
  return [
    ...(loops.length ? [["covered", chosen ? iterationText(chosen) : plural(total(loops.map((index) => index + 1)), "trip")]] : []),
    ...(branches.length ? [["covered", `then ${counted(sides[0])} · else ${counted(sides[1])}`]] : []),
  ];
}

const variableOf = (id) => values[id].bare.replace(/\.\d+$/, "");
const isNamed = (id) => !/^\d+$/.test(values[id].bare);

// What a line gave its variables, or else its last result. For a loop's line, it is what the chosen iteration began with.
function valuesOfLine(indices) {
  const words = sourceOf(rows[indices[0]]).split(/[^\p{L}\p{N}_]+/u);
  const definedIn = (isWanted) => indices.filter(isWanted).flatMap((index) => rows[index].defines).filter((id) => contentOf(id));
  if (["for", "while", "if", "elif"].includes(words[0])) return definedIn((index) => rows[index].region).filter((id) => words.includes(variableOf(id)));
  const computed = definedIn((index) => isWork(index) && (rows[index].op !== "if" || writtenBranches.has(index)));
  return computed.some(isNamed) ? computed.filter(isNamed) : computed.slice(-1);
}

// Beside a line, a large array's picture stands in for its range. The selection's panel has both.
function readingsOf(indices) {
  const ids = valuesOfLine(indices);
  const readings = ids.slice(-MAX_READINGS).map((id) => {
    const isAlone = isNamed(id) && ids.every((other) => other === id || variableOf(other) !== variableOf(id));
    const content = contentOf(id);
    const name = element("span", "value", isAlone ? variableOf(id) : values[id].name);
    const reading = element("span", "reading", name, ` = ${content.text.replace(/,? (the rest )?min .*/, "")}`, ...pictureOf(content));
    return Object.assign(reading, { title: `${values[id].name} = ${content.text}` });
  });
  return ids.length > MAX_READINGS ? [element("span", "quiet", `${ids.length - MAX_READINGS} more, and`), ...readings] : readings;
}

function annotateSource() {
  if (byId("source").hidden || sourceView.file === null) return;
  for (const [number, indices] of lineRows[sourceView.file]) {
    const line = byId("source").children[number - 1];
    const notes = new Map(indices.flatMap(notesOf).map((note) => [note[1], note]));
    const time = lineTimes.get(rows[indices[0]].at);
    line.dataset.mark = lineCoverage(indices);
    line.lastChild.replaceChildren(
      ...[...notes.values(), ...(recorded ? countBadges(indices) : [])].map(badge),
      ...(recorded ? readingsOf(indices) : []),
      ...(lineTimes.size ? [element("span", "time quiet", time ?? "")] : []),
    );
  }
}

function showFile(file) {
  if (sourceView.file === file) return;
  byId("file").selectedIndex = sourceView.file = file;
  const lines = document.createDocumentFragment();
  data.files[file].lines.forEach((text, index) => {
    const line = element("div", lineRows[file].has(index + 1) ? "line traced" : "line", element("span", "text", text), element("span", "beside"));
    Object.assign(line, { id: `line-${index + 1}`, role: "option" });
    line.dataset.line = line.firstChild.dataset.line = index + 1;
    lines.append(line);
  });
  byId("source").replaceChildren(lines);
  annotateSource();
  markMatches();
}

function revealLine(file, number) {
  const view = byId("source");
  showFile(file);
  for (const line of view.querySelectorAll(".selected")) Object.assign(line, { ariaSelected: false }).classList.remove("selected");
  const line = view.children[(sourceView.line = number) - 1];
  Object.assign(line, { ariaSelected: true }).classList.add("selected");
  view.setAttribute("aria-activedescendant", line.id);
  scrollToShow(view, line.offsetTop, line.offsetHeight);
}

function selectLine(file, number) {
  if (lineRows[file].has(number)) select(chiefRow(lineRows[file].get(number)));
  else revealLine(file, number);
}

// The arrows pass over lines that have no ops.
function moveInSource(step) {
  const traced = [...lineRows[sourceView.file].keys()].sort((a, b) => a - b);
  const ahead = step > 0 ? traced.filter((line) => line > sourceView.line) : traced.filter((line) => line < sourceView.line).reverse();
  if (ahead.length) selectLine(sourceView.file, ahead[Math.min(Math.abs(step), ahead.length) - 1]);
}
