// The labelling page. The server holds the labels; this holds only what is being looked at.

import { byId, element, post } from "./common.js";
import { colourOf, outlines, picture, svg, wholeView } from "./label-drawing.js";
import { showResult } from "./label-result.js";

const ADVISED_FRAMES = 5;
const MAX_ZOOM = 8;
const SLOW_MS = 3600000; // reading a long recording again
const HINTS = {
  tool: "Click a tool to outline it.",
  gauze: "Click a piece of gauze to outline it.",
  add: "Click any part that is missing, and right-click any that is too much. N starts the next tool.",
  cut: "Click the part that does not belong.",
  tip: "Click the tip: the far end, or midway between open jaws.",
};
const MODE_KEYS = { n: "tool", g: "gauze", a: "add", x: "cut", t: "tip" };

const canvas = byId("canvas");
const modeButtons = [...document.querySelectorAll("[data-mode]")];
const prepared = new Set();
let state = await post("/state");
let screen = state.stage ? "training" : "labelling";
let index = 0;
let selected = null;
let mode = "tool";
let view = null; // the SVG's viewBox
let lastType = "";
let isPreparing = false;
let queue = Promise.resolve();

const frame = () => state.frames[index];
const selectedLabel = () => frame().labels[selected];
const isLabelled = (each) => each.labels.length > 0 || each.isEmpty;
const allows = (wanted) =>
  wanted === "tool" ||
  wanted === "gauze" ||
  Boolean(selectedLabel() && !(wanted === "tip" && selectedLabel().isGauze));

// Requests

/** Runs actions in the order asked, so that a quick key sees what the click before it made. */
function act(action) {
  queue = queue.then(async () => {
    document.body.classList.add("busy");
    try {
      await action();
      showError("");
    } catch (error) {
      showError(error.message);
    }
    document.body.classList.remove("busy");
    render();
  });
}

function showError(message) {
  byId("error").textContent = message && `${message[0].toUpperCase()}${message.slice(1)}`;
  byId("error").hidden = !message;
}

async function edit(action, details = {}) {
  state = await post("/edit", { action, frame: frame().name, label: selected, ...details });
  if (state.result !== index) goTo(state.result);
  if (!selectedLabel()) select(frame().labels.length - 1);
}

/** Lets SAM look at each frame before it is clicked, from the present one on. */
async function prepareFrames() {
  if (isPreparing) return;
  isPreparing = true;
  try {
    while (screen === "labelling") {
      const order = state.frames.map((_, step) => (index + step) % state.frames.length);
      const next = order.find((each) => !prepared.has(each));
      if (next === undefined) break;
      await post(`/frames/${next}/prepare`);
      prepared.add(next);
    }
  } catch (error) {
    showError(error.message);
  }
  isPreparing = false;
}

async function followTraining() {
  while (state.stage) {
    await new Promise((resolve) => setTimeout(resolve, 700));
    try {
      state = await post("/state");
      showError(state.error);
    } catch (error) {
      showError(error.message);
    }
    render();
  }
  if (screen === "training") show(state.outcome ? "result" : "labelling");
}

// Actions

function show(name) {
  screen = name;
  if (name === "result") showResult(state.outcome, state.frames);
  if (name === "training") followTraining();
  prepareFrames();
  render();
}

function select(number) {
  selected = frame().labels[number] ? number : null;
  mode = selected === null ? "tool" : "add";
}

function goTo(number) {
  index = Math.min(Math.max(number, 0), state.frames.length - 1);
  view = wholeView(frame().size);
  select(null);
  canvas.replaceChildren(picture(index, frame().size));
}

function setMode(wanted) {
  if (allows(wanted)) mode = wanted;
}

async function clickAt(point, cuts) {
  const action = cuts ? "cut" : mode;
  await edit(action, { ...point, type: lastType });
  if (action === "tool" || action === "gauze") select(frame().labels.length - 1);
  if (action === "tip") mode = "add";
}

function pointOf(event) {
  const inverse = canvas.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(inverse);
  return { x, y };
}

function onPointer(event, cuts) {
  event.preventDefault();
  const point = pointOf(event);
  const [width, height] = frame().size;
  if (point.x >= 0 && point.y >= 0 && point.x < width && point.y < height) {
    act(() => clickAt(point, cuts));
  }
}

function onWheel(event) {
  event.preventDefault();
  const [width, height] = frame().size;
  const { x, y } = pointOf(event);
  const share = Math.min(Math.max((view[2] / width) * Math.exp(event.deltaY / 500), 1 / MAX_ZOOM), 1);
  const ratio = (share * width) / view[2];
  const corner = (at, old, side) => Math.min(Math.max(at - (at - old) * ratio, 0), side * (1 - share));
  view = [corner(x, view[0], width), corner(y, view[1], height), share * width, share * height];
  renderCanvas();
}

function keyAction(event) {
  const key = event.key.toLowerCase();
  if (key === "z" || key === "y") {
    const direction = key === "y" || event.shiftKey ? "redo" : "undo";
    return () => state.can[direction] && edit(direction);
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return null;
  if (key in MODE_KEYS) return () => setMode(MODE_KEYS[key]);
  if (/^[1-9]$/.test(key)) return () => select(Number(key) - 1);
  return {
    arrowleft: () => goTo(index - 1),
    arrowright: () => goTo(index + 1),
    escape: () => select(null),
    delete: () => selectedLabel() && edit("delete"),
    backspace: () => selectedLabel() && edit("delete"),
    e: () => !frame().labels.length && edit("empty"),
    h: () => canvas.classList.add("bare"),
    r: () => {
      const input = byId("labels").querySelector(".selected input");
      input?.focus();
      input?.select();
    },
  }[key];
}

// Drawing

function render() {
  for (const name of ["labelling", "training", "result", "closed"]) byId(name).hidden = name !== screen;
  const step = ["labelling", "training", "result"].indexOf(screen);
  [...byId("steps").children].forEach((item, at) => (item.ariaCurrent = at === step ? "step" : null));
  byId("saved").textContent = `Labels are saved in ${state.labelsFolder}`;
  byId("finish").hidden = screen === "closed" || screen === "training";
  byId("percent").textContent = `${Math.floor(100 * state.progress)}%`;
  byId("progress").value = state.progress;
  byId("stage-name").textContent = state.stage;
  if (screen !== "labelling") return;
  renderCanvas();
  renderTools();
  renderLabels();
  renderStrip();
  renderTally();
}

function renderCanvas() {
  canvas.setAttribute("viewBox", view.join(" "));
  for (const group of canvas.querySelectorAll("g")) group.remove();
  canvas.append(...outlines(frame().labels, 6 / canvas.getScreenCTM().a, selected));
}

function renderTools() {
  for (const button of modeButtons) {
    button.ariaPressed = button.dataset.mode === mode;
    button.disabled = !allows(button.dataset.mode);
  }
  byId("undo").disabled = !state.can.undo;
  byId("redo").disabled = !state.can.redo;
  byId("hint").textContent = HINTS[mode];
}

function renderLabels() {
  const { labels, isEmpty, name } = frame();
  byId("frame-title").textContent = `Frame ${index + 1} of ${state.frames.length}`;
  byId("frame-title").title = name;
  byId("no-labels").hidden = byId("empty").hidden = labels.length > 0;
  byId("empty").ariaPressed = isEmpty;
  byId("next").disabled = index === state.frames.length - 1;
  if (byId("labels").contains(document.activeElement) && document.activeElement.type === "text") {
    [...byId("labels").children].forEach((row, at) => row.classList.toggle("selected", at === selected));
    return; // new rows would take the focus from someone who is typing
  }
  byId("types").replaceChildren(...state.types.map((type) => element("option", { value: type })));
  byId("labels").replaceChildren(...labels.map(labelRow));
}

function labelRow(label, number) {
  const choose = element("button", { className: "number", ariaLabel: `Outline ${number + 1}` }, `${number + 1}`);
  choose.style.background = colourOf(label, number);
  choose.onclick = () => act(() => select(number));
  const remove = element("button", { ariaLabel: `Delete outline ${number + 1}` }, "×");
  remove.onclick = () => act(() => edit("delete", { label: number }));
  const name = label.isGauze ? element("span", { className: "grow" }, "gauze") : typeInput(label, number);
  return element("li", { className: `row ${number === selected ? "selected" : ""}` }, choose, name, remove);
}

function typeInput(label, number) {
  const input = element("input", {
    type: "text",
    className: "grow",
    value: label.type,
    placeholder: "type (optional)",
    ariaLabel: `Type of outline ${number + 1}`,
  });
  input.setAttribute("list", "types");
  input.onkeydown = (event) => {
    if (event.key === "Enter" || event.key === "Escape") input.blur();
  };
  input.onchange = () => {
    input.blur();
    act(async () => {
      await edit("type", { label: number, type: input.value });
      lastType = frame().labels[number].type;
    });
  };
  return input;
}

function renderStrip() {
  const strip = byId("strip");
  if (strip.childElementCount !== state.frames.length + 1) {
    const more = element("button", { id: "more" }, "More frames");
    more.onclick = () =>
      act(async () => {
        const first = state.frames.length;
        state = await post("/more", {}, SLOW_MS);
        goTo(first);
        prepareFrames();
      });
    strip.replaceChildren(...state.frames.map(thumbnail), more);
  }
  state.frames.forEach((each, number) => {
    const button = strip.children[number];
    button.ariaCurrent = number === index;
    button.classList.toggle("labelled", isLabelled(each));
    for (const group of button.querySelectorAll("g")) group.remove();
    button.firstChild.append(...outlines(each.labels, 0));
  });
  strip.children[index].scrollIntoView({ block: "nearest", inline: "nearest" });
}

function thumbnail({ size }, number) {
  const drawing = svg("svg", { viewBox: wholeView(size).join(" ") }, picture(number, size));
  const button = element("button", { ariaLabel: `Frame ${number + 1}` }, drawing);
  button.style.aspectRatio = size.join("/");
  button.onclick = () => act(() => goTo(number));
  return button;
}

function renderTally() {
  const count = state.frames.filter((each) => each.labels.length).length;
  const advice = count < ADVISED_FRAMES ? `; aim for ${ADVISED_FRAMES} or more` : "";
  byId("tally").textContent = `${count} frame${count === 1 ? "" : "s"} outlined${advice}`;
  byId("tally-bar").value = count / ADVISED_FRAMES;
  byId("train").disabled = count < state.minFrames;
  const minutes = Math.ceil(state.seconds / 60 + 0.4);
  byId("train-note").textContent = `Takes up to ${minutes} min, and writes ${state.modelFolder}`;
  byId("show-result").hidden = !state.outcome;
}

// Wiring

canvas.onclick = (event) => onPointer(event, event.altKey);
canvas.oncontextmenu = (event) => onPointer(event, true);
canvas.addEventListener("wheel", onWheel, { passive: false });
for (const button of modeButtons) button.onclick = () => act(() => setMode(button.dataset.mode));
for (const action of ["undo", "redo", "empty"]) byId(action).onclick = () => act(() => edit(action));
byId("next").onclick = () => act(() => goTo(index + 1));
byId("label-more").onclick = () => show("labelling");
byId("show-result").onclick = () => show("result");
byId("stop").onclick = () => act(() => post("/stop", {}, SLOW_MS));
byId("train").onclick = () =>
  act(async () => {
    state = await post("/train");
    show("training");
  });
byId("finish").onclick = () =>
  act(async () => {
    await post("/finish");
    byId("closed-note").textContent = `Your labels are in ${state.labelsFolder}. The same command opens them again.`;
    show("closed");
  });
document.onkeydown = (event) => {
  const action = screen === "labelling" && event.target.type !== "text" && keyAction(event);
  if (!action) return;
  event.preventDefault();
  act(action);
};
document.onkeyup = (event) => {
  if (event.key.toLowerCase() === "h") act(() => canvas.classList.remove("bare"));
};
window.onresize = render;

goTo(state.frames.findIndex((each) => !isLabelled(each)));
show(screen);
