// The before and after, and the lines that launch the model.

import { byId, element } from "./common.js";
import { outlines, picture, svg, wholeView } from "./label-drawing.js";

const format = (metric, value) =>
  metric.name.includes("Dice") ? value.toFixed(3) : `${Math.round(100 * value)}%`;

export function showResult(outcome, frames) {
  byId("verdict").textContent = outcome.verdict;
  byId("verdict").className = `grow ${outcome.isBetter ? "good" : "warn"}`;
  byId("method").textContent = `${outcome.method} It is in ${outcome.folder}.`;
  byId("advice").hidden = outcome.isBetter;
  byId("launch").hidden = !outcome.isBetter;
  byId("metrics").replaceChildren(...outcome.metrics.map(tile));
  byId("launch-lines").replaceChildren(...outcome.launchLines.map(launchLine));
  byId("pairs").replaceChildren(
    ...outcome.frames.flatMap((compared) =>
      ["before", "after"].map((when) => figure(compared, when, frames[compared.index])),
    ),
  );
}

function tile(metric) {
  const change = Math.sign(metric.after - metric.before);
  return element(
    "div",
    {},
    element("h2", {}, metric.name),
    element("span", { className: "muted" }, `${format(metric, metric.before)} → `),
    element("strong", { className: ["warn", "", "good"][change + 1] }, format(metric, metric.after)),
  );
}

function launchLine(line) {
  const copy = element("button", {}, "Copy");
  copy.onclick = async () => {
    await navigator.clipboard.writeText(line);
    copy.textContent = "Copied";
  };
  return element("div", { className: "row" }, element("code", { className: "grow" }, line), copy);
}

function figure(compared, when, frame) {
  const drawing = svg(
    "svg",
    { viewBox: wholeView(frame.size).join(" ") },
    picture(compared.index, frame.size),
    ...outlines(compared[when], frame.size[0] / 130),
    ...frame.labels.map((label) => svg("path", { d: label.path, class: "truth" })),
  );
  const dice = compared.metrics
    .filter((metric) => metric.name.includes("Dice"))
    .map((metric) => `${metric.name} ${format(metric, metric[when])}`);
  const caption = [when === "before" ? "Before" : "After", ...dice].join(" · ");
  return element("figure", {}, drawing, element("figcaption", {}, caption));
}
