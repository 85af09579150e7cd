// Draws the overlay, covers it when it is stale, and turns a click on a tool into the target.

import { byId } from "../common.js";
import { setTarget } from "./instruments.js";
import { keepConnected, setText } from "./helpers.js";

const STALE_AFTER_MS = 500;
const TOUCH_REACH_PX = 14; // of the screen, round an outline
const QUICK_DRAWING_MS = 30;
const LAGS_KEPT = 30;
const canvas = byId("picture");
const context = canvas.getContext("2d", { alpha: false });
let outlines = [];
let targetId = 0;
let drawnAt = -Infinity;
let lags = [];
let hasStamp = false;
let staleTimer;

/** The median time from a frame's stamp to its drawing; 0 if that is not known. */
export function pictureLagMs() {
  return hasStamp && byId("stale").hidden ? [...lags].sort((a, b) => a - b)[lags.length >> 1] : 0;
}

export function showPictureState({ perception, capture, view, has_second_run }) {
  targetId = Number(perception?.target ?? 0);
  let cause = ["No new picture", ""];
  if (has_second_run) {
    cause = ["Two runs share these topics", "Their results are mixed, and no picture is shown or recorded. End one, or give each a namespace."];
  } else if (performance.now() - drawnAt < STALE_AFTER_MS && lags.at(-1) > STALE_AFTER_MS / 2) {
    cause = ["The picture is late", `It is ${(lags.at(-1) / 1000).toFixed(1)} s behind the camera.`];
  } else if (!perception) {
    cause = ["Perception is silent", "It is still starting, or it has stopped."];
  } else if (capture && capture.message !== "ok") {
    cause = ["No picture from the camera", capture.message];
  } else if (view === "no_picture") {
    cause = ["No picture from the camera", perception.message];
  } else if (view === "unknown") {
    cause = ["The model does not answer", perception.last_error];
  }
  setText(byId("stale-title"), cause[0]);
  setText(byId("stale-detail"), cause[1]);
}

function toPath(polygons) {
  const path = new Path2D();
  for (const polygon of polygons) {
    polygon.forEach(([x, y], i) => path[i ? "lineTo" : "moveTo"](x * canvas.width, y * canvas.height));
    path.closePath();
  }
  return path;
}

async function draw({ data, asked }) {
  if (!data.byteLength) return;
  const headerEnd = 4 + new DataView(data).getUint32(0);
  const header = JSON.parse(new TextDecoder().decode(data.slice(4, headerEnd)));
  const bitmap = await createImageBitmap(new Blob([new Uint8Array(data, headerEnd)]));
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  outlines = header.outlines.map(({ id, polygons }) => ({ id, path: toPath(polygons) }));
  const target = outlines.find(({ id }) => id === targetId);
  if (target) {
    Object.assign(context, { strokeStyle: "#fff", lineWidth: canvas.width / 300, lineJoin: "round" });
    context.stroke(target.path);
  }

  byId("privacy").hidden = !header.is_hidden;
  drawnAt = performance.now();
  hasStamp = header.has_stamp;
  const lag = drawnAt - (asked + 1000 * header.taken_s);
  lags = [...lags.slice(1 - LAGS_KEPT), lag];
  byId("stale").hidden = lag < STALE_AFTER_MS;
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => (byId("stale").hidden = false), STALE_AFTER_MS - lag);
}

function toolAt({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const scale = Math.min(box.width / canvas.width, box.height / canvas.height); // object-fit: contain
  const x = (clientX - box.left - box.width / 2) / scale + canvas.width / 2;
  const y = (clientY - box.top - box.height / 2) / scale + canvas.height / 2;
  context.lineWidth = (2 * TOUCH_REACH_PX) / scale;
  const near = outlines.filter(({ path }) => context.isPointInStroke(path, x, y));
  const inside = outlines.find(({ path }) => context.isPointInPath(path, x, y));
  return inside ?? (near.length === 1 ? near[0] : undefined);
}

canvas.onpointermove = (event) => (canvas.style.cursor = toolAt(event) ? "pointer" : "");
canvas.onclick = (event) => {
  const tool = toolAt(event);
  if (tool) setTarget(tool.id);
};

keepConnected("/pictures", async (ask) => {
  let drawingMs = 0;
  for (let packet = await ask(); ; ) {
    if (document.hidden) await new Promise(requestAnimationFrame);
    const started = performance.now();
    const isQuick = drawingMs < QUICK_DRAWING_MS;
    const drawn = draw(packet).then(() => (drawingMs = performance.now() - started));
    // The next picture travels while this one is decoded, unless it would grow old waiting.
    [packet] = await Promise.all([isQuick ? ask() : drawn.then(ask), drawn]);
  }
});
