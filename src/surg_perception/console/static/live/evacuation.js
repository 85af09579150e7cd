// The controller's state, and Stop. The button is never disabled, and waits for no other action.

import { byId, post } from "../common.js";
import { setText } from "./helpers.js";

const STOP_TIMEOUT_MS = 3000;
const METER_NOISE_L_PER_MIN = 1;
const STATES = {
  disarmed: ["Disarmed", "muted"],
  armed: ["Armed", "good"],
  evacuating: ["Evacuating", "active"],
  fault: ["Fault", "bad"],
};
const AT_THE_DEVICE = "Stop it at the device.";
let confirmedAt = null; // when the controller answered the last Stop
let hasFailed = false;

function showOutcome(text, tone = "") {
  setText(byId("stop-outcome"), text, tone);
  byId("stop-outcome").hidden = !text;
}

export function showEvacuation({ controller, device }, asked) {
  const [name, tone] = STATES[controller?.state] ?? ["Unknown", "bad"];
  setText(byId("controller"), name, `badge ${tone}`);
  setText(byId("controller-detail"), controller ? `Reason: ${controller.reason}` : "The controller is silent.");
  setText(byId("evacuation-title"), device?.simulated ? "Simulated evacuation" : "Evacuation");

  // A controller that hung takes the Stop when it wakes.
  if (hasFailed && controller?.state === "disarmed") [confirmedAt, hasFailed] = [asked - STOP_TIMEOUT_MS, false];
  if (confirmedAt === null || asked < confirmedAt + 200) return; // this state may be from before it
  if (controller?.state === "armed" || controller?.state === "evacuating") {
    confirmedAt = null; // armed again, from elsewhere
    showOutcome("");
  } else if (device?.flow > METER_NOISE_L_PER_MIN) {
    const isOverdue = asked > confirmedAt + STOP_TIMEOUT_MS;
    const text = `The controller has stopped, but ${device.flow.toFixed(1)} L/min still flows.`;
    showOutcome(isOverdue ? `${text} ${AT_THE_DEVICE}` : text, isOverdue ? "bad" : "warn");
  } else if (device?.flow == null) {
    showOutcome("Stop confirmed by the controller. No device reports its flow.", "warn");
  } else {
    showOutcome("Stop confirmed: the device reports no flow.", "good");
  }
}

/** Without a connection, an earlier confirmation says nothing of the present. */
export function forgetConfirmation() {
  if (confirmedAt !== null) showOutcome("");
}

byId("stop").onclick = async () => {
  [confirmedAt, hasFailed] = [null, false];
  showOutcome("Stopping…");
  try {
    await post("/stop", {}, STOP_TIMEOUT_MS);
    confirmedAt = performance.now();
    showOutcome("Stop confirmed by the controller.", "good");
  } catch (error) {
    hasFailed = true;
    showOutcome(`Stop NOT confirmed: ${error.message}. ${AT_THE_DEVICE}`, "bad");
  }
};
