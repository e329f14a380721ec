// What stands around the code: the summary, the selection, the loops and the watched values.

const MAX_LINKS = 40;
const HEADLINES_AT_A_TIME = 200;
const MAX_WATCHED = 200;

function rowLink(index, value) {
  const row = rows[index];
  const label = row.op && row.defines.length ? `${shortName(values[row.defines[0]].name)} = ${row.op}` : row.op || partText(row.parts[0]);
  const link = element("button", "link", label.trim());
  Object.assign(link.dataset, { row: index, view: "listing" }, value === undefined ? {} : { value });
  return link;
}

function describeUses(id) {
  const { row, users, successor } = values[id];
  if (rows[row]?.mark === "removed") {
    const heir = values[successor]?.row ?? null;
    return heir === null ? [element("span", "removed", "removed")] : [element("span", "quiet", "replaced by "), rowLink(heir, successor)];
  }
  const rest = users.length > MAX_LINKS ? [element("span", "quiet", `and ${users.length - MAX_LINKS} more`)] : [];
  return [element("span", "quiet", users.length ? "used by " : "not used"), ...users.slice(0, MAX_LINKS).map((index) => rowLink(index, id)), ...rest];
}

function describeValue(id) {
  const { name, type, row } = values[id];
  const origin = row !== null && row !== state.row ? [element("span", "quiet", "from "), rowLink(row, id)] : [];
  return element("div", "", element("span", "value", shortName(name)), ": ", element("span", "type", type), " ", ...origin, ...describeUses(id));
}

function figure(name, content, absence) {
  const text = content ? element("span", "reading", content.text) : element("span", "quiet", absence);
  return element("div", "figure", element("div", "", element("span", "value", shortName(name)), " ", text), ...(content ? pictureOf(content) : []));
}

function drawDetails() {
  const row = rows[state.row];
  const [, file, line] = locationOf(row);
  const ofLine = state.view === "source" ? lineRows[file].get(line) : [];
  const mentioned = [...(ofLine.length ? valuesOfLine(ofLine) : []), ...row.defines, ...(row.region ? [] : row.uses)];
  const shown = recorded ? [...new Set(mentioned)].slice(0, MAX_LINKS) : [];
  const ops = ofLine.filter(isWork);
  const links = ops.length ? [element("div", "", element("span", "quiet", "ops of this line "), ...ops.slice(0, MAX_LINKS).map((index) => rowLink(index)))] : [];
  byId("details").replaceChildren(
    element("div", "whole", ...drawParts(row, true)),
    element("div", "quiet", `${placeOf(row)}  ${ofLine.length ? "" : sourceOf(row)}`),
    ...notesOf(state.row).map(([style, text]) => element("div", style, text)),
    ...(row.attributes ?? []).map(([key, text]) => element("div", "attribute", element("span", "quiet", `${key} = `), text)),
    ...shown.map((id) => figure(values[id].name, contentOf(id), absenceOf(id))),
    ...(state.view === "source" ? links : (state.value === null ? row.defines : [state.value]).map(describeValue)),
  );
}

function describeLoop({ run }, depth) {
  const frame = moment[depth]?.frame;
  const carried = rows[run.row + 1].defines.map((id, position) => {
    const steps = run.frames.map((each) => [each.index, contentAt(lookUp(each.values, id))]);
    if (run.last) steps.push([run.trips, contentAt(run.last[position])]);
    const now = frame ? contentAt(lookUp(frame.values, id)) : contentAt(run.last?.[position]);
    return element("div", "plot", figure(values[id].name, now, "the loop did not end"), historyChart(steps, run.trips, frame?.index ?? run.trips));
  });
  const when = frame ? `as iteration ${counted(frame.index)} begins` : `after ${plural(run.trips, "trip")}`;
  const heading = element("h2", "", loopName(run), element("span", "quiet", ` ${when}`));
  return element("div", "loop-run", heading, ...carried, element("div", "reasons quiet", run.reasons.join("\n")));
}

function drawLoops() {
  byId("loops").replaceChildren(...levels.map(describeLoop).reverse());
}

// The watched values of a frame and of those inside it, in the order that they were computed.
function* watchedIn(frame, path) {
  const own = recorded.watched.filter((id) => lookUp(frame.values, id) !== undefined).map((id) => ({ row: values[id].row + 0.5, id }));
  for (const item of [...own, ...(frame.runs ?? [])].sort((a, b) => a.row - b.row)) {
    if (!item.frames) yield [item.id, path, contentAt(lookUp(frame.values, item.id))];
    for (const inner of item.frames ?? []) yield* watchedIn(inner, [...path, inner.index]);
  }
}

function drawWatched() {
  const entries = [...watchedIn(frameAt(moment.length), moment.map(({ frame }) => frame.index))];
  const shown = entries.slice(0, MAX_WATCHED).map(([id, path, content]) => {
    const when = `  ${placeOf(rows[values[id].row])}${path.length ? `  iteration ${path.join("/")}` : ""}`;
    const heading = element("div", "figure", element("div", "", element("span", "value", values[id].name), element("span", "quiet", when)), ...pictureOf(content));
    return element("div", "watch", heading, element("pre", "", content.whole));
  });
  const note = !entries.length ? "None was computed in this moment." : entries.length > MAX_WATCHED ? "Choose an iteration to see later ones." : "";
  byId("watched").replaceChildren(...shown, element("p", "quiet", note));
}

function drawPanels() {
  drawDetails();
  for (const tab of byId("tabs").children) {
    tab.ariaSelected = tab.dataset.panel === state.panel;
    byId(tab.dataset.panel).hidden = tab.dataset.panel !== state.panel;
  }
  ({ loops: drawLoops, watched: drawWatched, flow: drawFlow })[state.panel]();
}

// A comparison may have many thousands, so they join the document a batch at a time.
function showMoreHeadlines() {
  const list = byId("headlines");
  const first = list.children.length;
  data.headlines.slice(first, first + HEADLINES_AT_A_TIME).forEach(({ style, text, row, details }, offset) => {
    const heading = element(row === null ? "strong" : "button", style, text);
    if (row !== null) heading.dataset.headline = first + offset;
    list.append(element("li", "", heading, element("div", "", details.join("\n"))));
  });
  if (first) list.children[first].querySelector("button")?.focus();
  const rest = data.headlines.length - list.children.length;
  Object.assign(byId("more"), { hidden: !rest, textContent: `Show more (${counted(rest)} left)` });
}

function startPanels() {
  for (const [label, text] of data.facts) byId("facts").append(element("dt", "", label), element("dd", "", text));
  byId("findings").hidden = !data.headlines.length;
  showMoreHeadlines();
  const isOffered = { loops: recorded?.root.runs, watched: recorded?.watched.length, flow: true };
  state.panel = ["watched", "loops", "flow"].find((panel) => isOffered[panel]);
  for (const tab of byId("tabs").children) tab.hidden = !isOffered[tab.dataset.panel];
}
