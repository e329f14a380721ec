// The moment of a recorded run that the page shows, and what each value and count was then.
// A frame is one iteration, or the whole run. It holds a run of each loop directly inside it, and a run holds frames.

const recorded = data.run;
const moment = []; // a { run, frame } for each loop in which an iteration is chosen, outermost first
const writtenBranches = new Set(recorded?.branches);
const idleRegions = new Set(recorded?.idleRegions);
const events = data.headlines.filter(({ label }) => label);
const lookUps = new WeakMap();

// Pairs are stored flat, and become a map when they are first needed.
function lookUp(pairs, key) {
  if (!lookUps.has(pairs)) {
    const map = new Map();
    for (let index = 0; index < pairs.length; index += 2) map.set(pairs[index], pairs[index + 1]);
    lookUps.set(pairs, map);
  }
  return lookUps.get(pairs).get(key);
}

function contentAt(index) {
  if (index === undefined) return undefined;
  const [text, numbers, picture, whole] = recorded.contents[index];
  return { text, numbers, picture, whole };
}

const frameAt = (depth) => (depth ? moment[depth - 1].frame : recorded.root);
const frameAround = (index) => moment.findLast(({ run }) => contains(run.row, index))?.frame ?? recorded.root;
const chosenIn = (loopRow) => moment.find(({ run }) => run.row === loopRow);
const isLater = (index) => moment.length > 0 && index >= rows[moment.at(-1).run.row].end;

// Undefined if it was not computed in this moment, is yet to be, or lies in a loop with no iteration chosen.
function contentOf(id) {
  const { row } = values[id];
  if (!recorded || isLater(row) || chosenIn(row)) return undefined;
  return contentAt(lookUp(frameAround(row).values, id) ?? (timesRun(row) ? lookUp(recorded.fixed, id) : undefined));
}

function timesEntered(region) {
  return chosenIn(rows[region].parent) ? 1 : (lookUp(frameAround(region).entries, region) ?? 0);
}

// A run that was cut short never came to the ops after its last one.
function timesRun(index) {
  if (rows[index].region) return timesEntered(index);
  const region = rows[index].parent;
  const isAfterTheEnd = index > recorded.lastRow && (region === null || region === recorded.lastRow || contains(region, recorded.lastRow));
  const isInput = !rows[index].op && rows[index].defines.length > 0;
  return (region === null ? 1 : timesEntered(region)) - (!isInput && isAfterTheEnd && frameAround(index).isCutShort ? 1 : 0);
}

function coverageOf(index) {
  if (!recorded) return "";
  if (isLater(index)) return "later";
  const region = rows[index].region ? index : rows[index].parent;
  if (timesRun(index) > 0) return region === null ? "" : "covered";
  return idleRegions.has(region) ? "later" : "uncovered";
}

const iterationText = ({ run, frame }) => `iteration ${counted(frame.index)} of ${plural(run.trips, "trip")}`;

function regionNotes(index) {
  if (!recorded || !rows[index].region || isLater(index)) return [];
  const [chosen, count] = [chosenIn(rows[index].parent), timesEntered(index)];
  if (chosen) return [["covered", iterationText(chosen)]];
  if (count) return [["covered", `ran ${plural(count, "time")}`]];
  return [[idleRegions.has(index) ? "quiet" : "uncovered", moment.length ? "not entered" : "never entered"]];
}

// An event such as the first NaN is marked on its op, unless the moment is in some other iteration.
function notesOf(index) {
  const isNow = (address) => moment.every(({ run, frame }, depth) => address[depth]?.[0] === run.row && address[depth][1] === frame.index);
  const marks = events.filter(({ row, moment: address }) => row === index && isNow(address));
  return [...rows[index].notes, ...marks.map(({ style, label }) => [style, label])];
}

// Why a value has no content at this moment.
function absenceOf(id) {
  const { row } = values[id];
  if (isLater(row) || chosenIn(row)) return "not computed yet";
  for (let up = rows[row].parent; up !== null && timesRun(row) > 0; up = rows[up].parent) {
    if (rows[up].op === "while" && !chosenIn(up)) return "choose an iteration to see it";
  }
  return "not computed";
}

// `address` has a [loop's row, iteration] for each depth. One that was never begun gives way to the one before.
function goToMoment(address) {
  moment.length = 0;
  for (const [row, index] of address) {
    const run = frameAt(moment.length).runs?.find((each) => each.row === row);
    const frame = run?.frames.findLast((each) => each.index <= index);
    if (!frame) return;
    moment.push({ run, frame });
  }
}
