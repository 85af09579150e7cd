// The Record button, and what became of the last recording.

import { byId } from "../common.js";
import { act, duration, setText } from "./helpers.js";

let isActive = false;

export function showRecording({ recording }) {
  isActive = Boolean(recording?.active);
  setText(byId("record"), isActive ? `End ${duration(recording.seconds)}` : "Record");
  byId("record").ariaPressed = String(isActive);
  byId("recording").hidden = !recording;
  if (!recording) return;
  const { path, frames, hidden, dropped, error } = recording;
  const warnings = [
    error && `The recording failed: ${error}.`,
    hidden && `${hidden} are black, hidden for privacy.`,
    dropped && `${dropped} were dropped: this machine or its disk is too slow.`,
  ].filter(Boolean);
  const summary = `${isActive ? "Recording" : "Recorded"} ${frames} frames in ${path}`;
  setText(byId("recording"), [summary, ...warnings].join(" · "), `panel ${warnings.length ? "warn" : "muted"}`);
}

byId("record").onclick = () => {
  act(`The recording did not ${isActive ? "end" : "start"}`, "/record", { active: !isActive });
};
