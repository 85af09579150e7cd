// The view, each instrument with why its tip or pose is missing, and the target.

import { byId, element } from "../common.js";
import { act, setText, syncChildren } from "./helpers.js";

const VIEWS = {
  ok: ["OK", "good", ""],
  out_of_body: ["Out of body", "warn", "The picture is hidden, and smoke is not measured."],
  obstructed: ["Obstructed", "warn", "A trocar, a smeared lens, or tissue against it. No result is valid."],
  no_picture: ["No picture", "bad", "No result is valid."],
  frozen: ["Frozen", "bad", "The camera repeats one picture, or nothing moves and compression hides its noise. No result is valid."],
  unknown: ["Model failed", "bad", "No result is valid."],
};
const SILENT = ["Unknown", "bad", "No result is current."];
let senderId = "";

export function setTarget(id) {
  return act("The target was not confirmed", "/target", { track_id: id, sender_id: senderId });
}

export function showInstruments({ view, perception, instruments }) {
  const [name, tone, detail] = VIEWS[view] ?? SILENT;
  setText(byId("view"), name, `badge ${tone}`);
  const problem = perception && perception.message !== "ok" ? perception.message : "";
  setText(byId("view-detail"), detail || (problem.startsWith("view:") ? "" : problem));

  const tools = instruments?.tools ?? [];
  const target = Number(perception?.target ?? 0);
  senderId = instruments?.sender_id ?? "";
  syncChildren(byId("tools"), tools, (tool) => tool.id, createRow, (row, tool) => {
    const [title, tip, reason] = row.children;
    row.ariaPressed = String(tool.id === target);
    setText(title, `${tool.type.replaceAll("_", " ")} ${tool.id}${tool.arm && ` on ${tool.arm}`}`);
    setText(tip, tool.tip_valid ? "tip valid" : "no tip", tool.tip_valid ? "good" : "warn");
    setText(reason, explain(tool));
  });
  const isMissing = target && !tools.some((tool) => tool.id === target);
  const hint = tools.length ? "click one to target it" : "";
  const targetText = target ? `target: ${target}${isMissing ? ", not in view" : ""}` : hint;
  setText(byId("target"), targetText, isMissing ? "warn" : "muted");
  byId("clear-target").hidden = !target;
  const whenEmpty = instruments ? "None in view." : "Not known.";
  setText(byId("tools-detail"), tools.length ? "" : whenEmpty);
}

function explain(tool) {
  if (!tool.tip_valid) return `No tip or pose: ${tool.why_no_tip}`;
  if (!tool.pose_method) return `No pose: ${tool.why_no_pose}`;
  return `Pose by ${tool.pose_method}: ${Math.round(1000 * tool.distance_m)} mm from the camera`;
}

function createRow(tool) {
  const parts = [element("b"), element("small"), element("small")];
  const row = element("button", { className: "tool", onclick: () => setTarget(tool.id) }, ...parts);
  row.style.setProperty("--colour", tool.colour);
  return row;
}

byId("clear-target").onclick = () => setTarget(0);
