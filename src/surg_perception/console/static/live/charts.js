// Smoke, flow and pressure over the last minutes. What is not known is a gap, never a zero.

import { byId, element } from "../common.js";
import { UNKNOWN, setText } from "./helpers.js";

const WINDOWS_MIN = [1, 2, 5];
const MAX_GAP_S = 1.5;
const CHARTS = [
  { id: "smoke", column: 1, factor: 100, digits: 0, top: 100, value: (state) => state.smoke },
  { id: "flow", column: 2, factor: 1, digits: 1, top: 15, value: (state) => state.device?.flow },
  { id: "pressure", column: 3, factor: 1, digits: 1, top: 20, value: (state) => state.device?.pressure },
].map((chart) => ({ ...chart, ...createPlot(byId(chart.id)) }));
let rows = []; // time, smoke, flow, pressure

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function createPlot(figure) {
  const [area, line] = ["area", "line"].map((name) => svg("path", { class: name }));
  const plot = svg("svg", { viewBox: "0 -0.02 1 1.04", preserveAspectRatio: "none" });
  const [topLabel, startLabel] = [element("span"), element("span")];
  plot.append(area, line);
  const scale = element("div", { className: "scale" }, topLabel, element("span", {}, "0"));
  const time = element("div", { className: "time" }, startLabel, element("span", {}, "now"));
  figure.append(element("div", { className: "plot" }, scale, plot, time));
  return { area, line, topLabel, startLabel, number: figure.querySelector("b") };
}

/** The stretches without a gap, each a list of [time, value]. */
function stretches({ column, factor }) {
  const found = [];
  rows.forEach((row, index) => {
    if (row[column] === null) return;
    const before = rows[index - 1];
    if (!before || before[column] === null || row[0] - before[0] > MAX_GAP_S) found.push([]);
    found.at(-1).push([row[0], row[column] * factor]);
  });
  return found;
}

function draw(chart, now, minutes) {
  const parts = stretches(chart);
  const top = Math.max(chart.top, ...parts.flat().map(([, value]) => 5 * Math.ceil(value / 5)));
  const x = (time) => (1 - (now - time) / (60 * minutes)).toFixed(4);
  const lines = parts.map((part) => `M${part.map(([time, value]) => `${x(time)},${(1 - value / top).toFixed(3)}`).join("L")}`);
  chart.line.setAttribute("d", lines.join(""));
  chart.area.setAttribute("d", lines.map((line, i) => `${line}V1H${x(parts[i][0][0])}Z`).join(""));
  setText(chart.topLabel, String(top));
  setText(chart.startLabel, `${minutes} min ago`);
}

export function showCharts(state) {
  for (const chart of CHARTS) {
    const value = chart.value(state);
    setText(chart.number, value == null ? UNKNOWN : Math.max(0, value * chart.factor).toFixed(chart.digits));
  }
  if (!state.history.length) return;
  // A new connection sends the whole history again.
  const oldest = state.now - 60 * WINDOWS_MIN.at(-1);
  rows = [...rows.filter(([time]) => time > oldest && time < state.history[0][0]), ...state.history];
  const minutes = WINDOWS_MIN.find((each) => state.now - rows[0][0] <= 60 * each) ?? WINDOWS_MIN.at(-1);
  for (const chart of CHARTS) draw(chart, state.now, minutes);
}
