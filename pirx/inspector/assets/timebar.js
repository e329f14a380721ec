// The bar that chooses the moment: a slider for each loop around it, and one more for a loop inside it.

const levels = []; // the { frame, run, node } on show at each depth

const loopName = (run) => `${placeOf(rows[run.row])}  ${sourceOf(rows[run.row])}`.trim() || `the loop in row ${run.row + 1}`;

function chooseFrame(depth, frame) {
  moment.length = depth;
  if (frame) moment.push({ run: levels[depth].run, frame });
  byId("time-note").textContent = "";
  redraw();
}

function chooseByNumber(depth, text) {
  const { run } = levels[depth];
  const frame = run.frames.find((each) => String(each.index) === text);
  if (frame || !text) return chooseFrame(depth, frame);
  const path = [...moment.slice(0, depth).map((step) => step.frame.index), text];
  const loop = recorded.loops.indexOf(run.row);
  byId("time-note").textContent = /^\d+$/.test(text) && Number(text) < run.trips
    ? `Iteration ${text} is not on this page. Run again with --at ${path.join("/")} --loop ${loop}, or show record.at(${path.join(", ")}, loop=${loop}).`
    : `This run of the loop has ${plural(run.trips, "trip")}, numbered from 0.`;
  drawTimeBar();
}

// Steps through the innermost loop that has an iteration chosen, or else through the one on offer.
function stepIteration(step) {
  const depth = Math.max(moment.length - 1, 0);
  if (!levels[depth]) return;
  const { frames } = levels[depth].run;
  chooseFrame(depth, frames[Math.min(frames.indexOf(moment[depth]?.frame) + step, frames.length - 1)]);
}

function makeLevel(depth, frame) {
  const loops = element("select", "loop", ...frame.runs.map((run) => new Option(loopName(run))));
  const slider = Object.assign(element("input", "slider"), { type: "range", min: 0, ariaLabel: `Iteration at depth ${depth + 1}` });
  const number = Object.assign(element("input", "iteration"), { inputMode: "numeric", placeholder: "all", ariaLabel: "Iteration number" });
  loops.ariaLabel = `Loop at depth ${depth + 1}`;
  loops.addEventListener("change", () => {
    moment.length = depth;
    levels[depth].run = frame.runs[loops.selectedIndex];
    jump(levels[depth].run.row);
  });
  slider.addEventListener("input", () => chooseFrame(depth, levels[depth].run.frames[slider.value - 1]));
  number.addEventListener("change", () => chooseByNumber(depth, number.value.replace(/[\s,]/g, "")));
  const name = frame.runs.length > 1 ? loops : element("span", "loop", loopName(frame.runs[0]));
  return { frame, run: frame.runs[0], loops, slider, number, node: element("div", "level", name, slider, number, element("span", "trips quiet")) };
}

// A level's controls stay for as long as its frame does, so that they keep the focus.
function drawTimeBar() {
  if (!recorded?.root.runs) return;
  const count = moment.length + (frameAt(moment.length).runs ? 1 : 0);
  const kept = levels.findIndex((level, depth) => depth >= count || level.frame !== frameAt(depth));
  for (const level of kept < 0 ? [] : levels.splice(kept)) level.node.remove();
  for (let depth = 0; depth < count; depth++) {
    if (!levels[depth]) byId("levels").append((levels[depth] = makeLevel(depth, frameAt(depth))).node);
    const { frame, loops, slider, number, node } = levels[depth];
    const aroundSelection = frame.runs.find(({ row }) => row === state.row || contains(row, state.row));
    const run = (levels[depth].run = moment[depth]?.run ?? aroundSelection ?? levels[depth].run);
    loops.selectedIndex = frame.runs.indexOf(run);
    Object.assign(slider, { max: run.frames.length, value: run.frames.indexOf(moment[depth]?.frame) + 1 });
    slider.ariaValueText = moment[depth] ? iterationText(moment[depth]) : "all iterations";
    number.value = moment[depth]?.frame.index ?? "";
    const share = run.frames.length < run.trips ? `, ${counted(run.frames.length)} on this page` : "";
    node.lastChild.textContent = `of ${plural(run.trips, "trip")}${share}`;
  }
}
