
// What stands around the listing: the summary, the selection, the source and the recorded loops.

const MAX_LINKS = 40;
const panels = { open: "flow", file: null, loop: null };

function graphic(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function rowLink(index, value) {
  const row = rows[index];
  const label = row.op && row.defines.length ? `${shortName(values[row.defines[0]].name)} = ${row.op}` : row.op || partText(row.parts[0]);
  const link = element("button", "link", label.trim());
  Object.assign(link.dataset, { row: index, value });
  return link;
}

function describeValue(id) {
  const { name, type, row, users } = values[id];
  const line = element("div", "", element("span", "value", shortName(name)), ": ", element("span", "type", type), " ");
  if (row !== null && row !== state.row) line.append(element("span", "quiet", "from "), rowLink(row, id));
  line.append(element("span", "quiet", users.length ? "used by " : "not used"));
  line.append(...users.slice(0, MAX_LINKS).map((index) => rowLink(index, id)));
  if (users.length > MAX_LINKS) line.append(element("span", "quiet", `and ${users.length - MAX_LINKS} more`));
  return line;
}

function drawDetails() {
  const row = rows[state.row];
  byId("details").replaceChildren(
    element("div", "whole", ...drawParts(row, true)),
    element("div", "quiet", `${placeOf(row)}  ${sourceOf(row)}`),
    ...(row.notes ?? []).map(([style, text]) => element("div", style, text)),
    ...(state.value === null ? row.defines : [state.value]).map(describeValue),
  );
}

function drawSource() {
  const panel = byId("source");
  const [, file, line] = data.locations[rows[state.row].at] ?? ["", -1, 0];
  if (file < 0) {
    panels.file = null;
    panel.replaceChildren(element("p", "quiet", "No source is at hand for this row."));
    return;
  }
  if (panels.file !== file) {
    panels.file = file;
    const lines = data.files[file].lines.map((text, index) => {
      const made = element("div", "line", text);
      made.dataset.line = index + 1;
      return made;
    });
    rows.forEach((row, index) => {
      const [, inFile, number] = data.locations[row.at] ?? [];
      const made = inFile === file && lines[number - 1];
      if (made && !made.dataset.row) {
        made.dataset.row = index;
        made.classList.add("traced");
      }
    });
    panel.replaceChildren(...lines);
  }
  panel.querySelector(".here")?.classList.remove("here");
  const here = panel.children[line - 1];
  here?.classList.add("here");
  if (here && (here.offsetTop < panel.scrollTop || here.offsetTop + 20 > panel.scrollTop + panel.clientHeight)) {
    panel.scrollTop = here.offsetTop - panel.clientHeight / 3;
  }
}

// The band spans min to max and the line is the mean. A red mark is a step that holds a NaN or an infinity.
function plot(series) {
  const numbers = series.map((stats) =>
    stats.mean === null ? Array(3).fill(stats.shape[0] ?? 0) : [stats.min, stats.mean, stats.max].map(Number),
  );
  const finite = [...numbers.keys()].filter((step) => numbers[step].every(Number.isFinite));
  const low = Math.min(...finite.map((step) => numbers[step][0]));
  const high = Math.max(...finite.map((step) => numbers[step][2]));
  const x = (step) => (100 * step) / Math.max(series.length - 1, 1);
  const y = (number) => (high > low ? 36 - (32 * (number / 2 - low / 2)) / (high / 2 - low / 2) : 20);
  const points = (which) => finite.map((step) => `${x(step)},${y(numbers[step][which])}`);
  const broken = [...numbers.keys()].filter((step) => !numbers[step].every(Number.isFinite));
  return graphic(
    "svg",
    { viewBox: "-2 0 104 40", preserveAspectRatio: "none", role: "img" },
    graphic("title", {}, finite.length ? `from ${low} to ${high}` : "never finite"),
    graphic("polygon", { class: "band", points: [...points(2), ...points(0).reverse()].join(" ") }),
    graphic("polyline", { class: "mean", points: points(1).join(" ") }),
    graphic("path", { class: "broken", d: broken.map((step) => `M${x(step)},20h0.01`).join("") }),
    graphic("line", { class: "cursor", y1: 0, y2: 40 }),
  );
}

function showIteration() {
  const { steps } = data.loops[panels.loop];
  const position = Number(byId("slider").value);
  byId("iteration").textContent = steps[position]?.label ?? "";
  byId("slider").ariaValueText = byId("iteration").textContent;
  [...byId("plots").children].forEach((figure, index) => {
    figure.querySelector(".reading").textContent = steps[position]?.values[index].text ?? "";
    for (const end of ["x1", "x2"]) {
      figure.querySelector(".cursor").setAttribute(end, (100 * position) / Math.max(steps.length - 1, 1));
    }
  });
}

function drawRun() {
  const around = [];
  for (let index = state.row; index !== null; index = rows[index].parent) around.push(index);
  const innermost = around.map((index) => data.loops.findIndex((loop) => loop.row === index)).find((found) => found >= 0);
  const chosen = innermost ?? panels.loop ?? 0;
  if (chosen === panels.loop) return;
  panels.loop = byId("loop").selectedIndex = chosen;
  const { carried, steps, end, thinned } = data.loops[chosen];
  const firstNaN = steps.findIndex((step) => step.values.some((stats) => stats.mean === "nan"));
  Object.assign(byId("slider"), { max: Math.max(steps.length - 1, 0), value: Math.max(firstNaN - 1, 0) });
  const figures = carried.map((name, index) =>
    element("div", "plot", element("span", "value", name), element("span", "reading"), plot(steps.map((step) => step.values[index]))),
  );
  byId("plots").replaceChildren(...figures);
  byId("ending").textContent = [...end, ...(thinned ? ["Of this long run, a sample of the iterations is kept."] : [])].join("\n");
  showIteration();
}

function drawPanels() {
  drawDetails();
  for (const tab of byId("tabs").children) {
    tab.ariaSelected = tab.dataset.panel === panels.open;
    byId(tab.dataset.panel).hidden = tab.dataset.panel !== panels.open;
  }
  ({ run: drawRun, source: drawSource, flow: drawFlow })[panels.open]();
}

function startPanels() {
  for (const [label, text] of data.facts) byId("facts").append(element("dt", "", label), element("dd", "", text));
  for (const { style, text, row, details } of data.headlines) {
    const link = element("button", style, text);
    if (row !== null) link.dataset.row = row;
    byId("headlines").append(element("li", "", link, element("div", "", details.join("\n"))));
  }
  panels.open = data.loops.length ? "run" : data.files.length ? "source" : "flow";
  for (const tab of byId("tabs").children) {
    tab.hidden = { run: data.loops, source: data.files }[tab.dataset.panel]?.length === 0;
    tab.addEventListener("click", () => {
      panels.open = tab.dataset.panel;
      drawPanels();
    });
  }
  byId("loop").append(...data.loops.map((loop) => new Option(loop.name)));
  byId("loop").addEventListener("change", () => jump(data.loops[byId("loop").selectedIndex].row));
  byId("slider").addEventListener("input", showIteration);
  byId("leaves").addEventListener("change", drawFlow);
}
