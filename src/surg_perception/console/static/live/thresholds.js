// Sliders for the perception node's thresholds. At rest, each shows the value that the node uses.

import { byId, element } from "../common.js";
import { UNKNOWN, act, setText } from "./helpers.js";

const SCORE = { range: { min: 0.01, max: 0.99, step: 0.01 }, format: (value) => value.toFixed(2) };
const AREA = { range: { min: 0.0001, max: 0.02, step: 0.0001 }, format: (value) => `${(100 * value).toFixed(2)}%` };
const SETTLE_MS = 400; // for the node's report of a change to arrive
const SLIDERS = [
  ["instrument_score", "Instrument score", SCORE],
  ["instrument_area", "Instrument area", AREA],
  ["tip_score", "Tip score", SCORE],
  ["type_score", "Type score", SCORE],
  ["gauze_score", "Gauze score", SCORE],
  ["gauze_area", "Gauze area", AREA],
].map(([name, title, kind]) => createSlider(name, title, kind));
let initial = {};

const change = (values) => act("The threshold was not confirmed", "/thresholds", values);

function createSlider(name, title, { range, format }) {
  const input = element("input", { type: "range", ...range, ariaLabel: title });
  const output = element("output");
  const slider = { name, input, output, format, heldUntil: 0 };
  input.oninput = () => {
    slider.heldUntil = Infinity;
    setText(output, format(input.valueAsNumber));
  };
  // A drag that ends where it began, or that turns into a scroll, fires no change.
  input.onpointerup = input.onpointercancel = () => (slider.heldUntil = performance.now() + SETTLE_MS);
  input.onchange = async () => {
    await change({ [name]: input.valueAsNumber });
    slider.heldUntil = performance.now() + SETTLE_MS;
  };
  byId("thresholds").append(element("label", { title: name }, title, input, output));
  return slider;
}

export function showThresholds({ perception }, asked) {
  initial = Object.fromEntries(SLIDERS.map(({ name }) => [name, Number(perception?.[`initial_${name}`])]));
  let isAnyChanged = false;
  for (const { name, input, output, format, heldUntil } of SLIDERS) {
    const value = Number(perception?.[name]);
    const isChanged = Boolean(perception) && value !== initial[name];
    isAnyChanged ||= isChanged;
    input.disabled = !perception;
    if (asked < heldUntil && perception) continue;
    if (perception) input.value = value;
    setText(output, perception ? format(value) : UNKNOWN, isChanged ? "warn" : "");
  }
  byId("reset-thresholds").disabled = !isAnyChanged;
}

byId("reset-thresholds").onclick = () => change(initial);
