// Small pictures: of one array, and of a carried value over a loop's iterations. Red is a NaN or an infinity.

const LEVELS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const RAMP = [[38, 40, 110], [40, 125, 145], [95, 190, 110], [250, 230, 70]];

function heatColour(level) {
  if (level < 0) return "#e5252f";
  const position = (level / LEVELS.length) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(position));
  return `rgb(${from.map((channel, index) => channel + (to[index] - channel) * (position % 1)).join(" ")})`;
}

function heatMap(levels, columns) {
  const canvas = Object.assign(element("canvas", "heat"), { width: columns, height: levels.length / columns });
  const context = canvas.getContext("2d");
  levels.forEach((level, index) => {
    context.fillStyle = heatColour(level);
    context.fillRect(index % columns, Math.floor(index / columns), 1, 1);
  });
  return canvas;
}

// Each point is [x, low, middle, high], with x from 0 to 1. A point that is not finite breaks the line.
function chart(points, ...extras) {
  const isFinite = (point) => point.every(Number.isFinite);
  const low = Math.min(...points.filter(isFinite).map((point) => point[1]));
  const high = Math.max(...points.filter(isFinite).map((point) => point[3]));
  const y = (number) => (high > low ? 36 - (32 * (number / 2 - low / 2)) / (high / 2 - low / 2) : 20);
  const stretches = [[]];
  for (const point of points) isFinite(point) ? stretches.at(-1).push(point) : stretches.push([]);
  const along = (stretch, which) => stretch.map((point) => `${100 * point[0]},${y(point[which])}`);
  const path = (trace) => stretches.filter((stretch) => stretch.length).map((stretch) => `M${trace(stretch).join(" ")}h0.01`).join("");
  return graphic(
    "svg",
    { class: "chart", viewBox: "-2 0 104 40", preserveAspectRatio: "none" },
    graphic("path", { class: "band", d: path((stretch) => [...along(stretch, 3), ...along(stretch, 1).reverse()]) }),
    graphic("path", { class: "mean", d: path((stretch) => along(stretch, 2)) }),
    graphic("path", { class: "broken", d: points.filter((point) => !isFinite(point)).map(([x]) => `M${100 * x},20h0.01`).join("") }),
    ...extras,
  );
}

// A list of no pictures or one, to spread among an element's children.
function pictureOf(content) {
  if (!content.picture) return [];
  const [columns, cells, legend] = content.picture;
  const levels = [...cells].map((cell) => LEVELS.indexOf(cell));
  const points = () => levels.map((level, index) => [index / (columns - 1), ...Array(3).fill(level < 0 ? NaN : level)]);
  const picture = element("span", "picture", levels.length > columns ? heatMap(levels, columns) : chart(points()));
  return [Object.assign(picture, { role: "img", title: legend, ariaLabel: legend })];
}

// The band spans min to max, and the line is the mean. `steps` holds [iteration, content] pairs.
function historyChart(steps, trips, current) {
  const x = (iteration) => iteration / Math.max(trips, 1);
  const points = steps.map(([iteration, { numbers }]) => {
    const [low, mean = low, high = low] = numbers.map((number) => Number(number ?? 0));
    return [x(iteration), low, mean, high];
  });
  const at = 100 * x(current);
  return chart(points, graphic("line", { class: "cursor", x1: at, x2: at, y1: 0, y2: 40 }));
}
