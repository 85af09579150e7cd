// Keeps the page connected, and says so plainly when it is not.

import { byId } from "../common.js";
import { showCharts } from "./charts.js";
import { forgetConfirmation, showEvacuation } from "./evacuation.js";
import { showGauze } from "./gauze.js";
import { showInstruments } from "./instruments.js";
import { pictureLagMs, showPictureState } from "./picture.js";
import { showRecording } from "./recording.js";
import { showThresholds } from "./thresholds.js";
import { UNKNOWN, keepConnected, setText, sleep } from "./helpers.js";

const STATE_PERIOD_MS = 150;
const LOST_AFTER_MS = 1200;
const LOST_DETAIL =
  "Nothing on this page is current. Evacuation may still be running: " +
  "if Stop is not confirmed, stop it at the device. Reconnecting…";
const PANELS = [showHeader, showPictureState, showCharts, showEvacuation, showInstruments, showGauze, showThresholds, showRecording];
let consoleId, lostTimer, lostAnimation;

function showHeader({ name, source, perception }) {
  setText(byId("name"), name);
  document.title = `Console ${name}`;
  if (!source) setText(byId("liveness"), "No results", "badge bad");
  else if (source.live) setText(byId("liveness"), "Live camera", "badge good");
  else setText(byId("liveness"), `Not live: ${source.why_not_live}`, "badge warn");
  const withUnit = (value, unit) => (source && value ? `${Math.round(value)} ${unit}` : UNKNOWN);
  setText(byId("rate"), withUnit(perception?.rate_hz, "Hz"));
  setText(byId("latency"), withUnit(perception?.latency_ms, "ms"));
  setText(byId("lag"), withUnit(pictureLagMs(), "ms"));
  setText(byId("backend"), perception?.backend ?? UNKNOWN);
  setText(byId("model"), perception?.model ?? UNKNOWN);
  byId("backend").title = perception?.backend_reason ?? "";
}

function setLost(isLost) {
  byId("lost").ariaHidden = String(!isLost);
  for (const part of document.querySelectorAll("header, main")) part.inert = isLost;
  if (isLost) {
    document.title = "Connection lost";
    forgetConfirmation();
  }
}

/**
 * The warning covers the page unless a fresh state keeps holding it off. An opacity animation does
 * that, because the browser's compositor finishes one even if this script hangs.
 */
function holdOffWarning(ms) {
  document.body.classList.add("connected");
  setText(byId("lost-title"), "Connection lost");
  setText(byId("lost-detail"), LOST_DETAIL);
  const previous = lostAnimation;
  const timing = { delay: ms, duration: 1000, easing: "step-start", fill: "both" };
  lostAnimation = byId("lost").animate({ opacity: [0, 1] }, timing);
  previous?.cancel();
  clearTimeout(lostTimer);
  lostTimer = setTimeout(setLost, ms, true);
  setLost(false);
}

setLost(true);
keepConnected("/state", async (ask) => {
  for (;;) {
    const { data, asked } = await ask();
    const state = JSON.parse(data);
    consoleId ??= state.console_id;
    if (state.console_id !== consoleId) return location.reload(); // nothing of the last run holds
    for (const show of PANELS) show(state, asked);
    const freshForMs = asked + LOST_AFTER_MS - performance.now();
    if (freshForMs > 0) holdOffWarning(freshForMs);
    await sleep(STATE_PERIOD_MS);
  }
});
