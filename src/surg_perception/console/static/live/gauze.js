// The staff's tally, and the camera's sightings. Neither changes the other.

import { byId, element } from "../common.js";
import { act, setText, syncChildren } from "./helpers.js";

// The console keeps the tally. This browser keeps a copy, to offer it back after a restart.
const COPY_KEY = "gauze tally";
let earlier = JSON.parse(localStorage.getItem(COPY_KEY));
let copied = "";

const pieces = (count) => `${count} ${count === 1 ? "piece" : "pieces"}`;
const count = (change) => act("The tally may not have changed", "/gauze/count", change);

export function showGauze({ gauze, view, console_id, name, perception }) {
  const { pieces_in, pieces_out } = gauze;
  setText(byId("pieces-in"), String(pieces_in));
  setText(byId("pieces-out"), String(pieces_out));
  const inside = pieces_in - pieces_out;
  if (inside > 0) setText(byId("balance"), `${pieces(inside)} not counted out`, "warn");
  else if (inside < 0) setText(byId("balance"), `${pieces(-inside)} more out than in`, "bad");
  else setText(byId("balance"), pieces_in ? "As many counted out as in" : "", "muted");
  keepCopy({ console_id, name, pieces_in, pieces_out });

  const canSee = view === "ok" || view === "out_of_body";
  syncChildren(byId("sightings"), gauze.sightings, (each) => each.key, createCard, (card, each) => {
    const [image, , when, where] = card.children;
    const url = `/gauze/${each.key}.jpg?${each.last_seen}`;
    if (image.getAttribute("src") !== url) image.src = url;
    const time = new Date(1000 * each.last_seen).toLocaleTimeString([], { hour12: false });
    setText(when, each.in_view && canSee ? "In view" : `Last seen ${time}`);
    const fate = each.touched ? ["A tool was at it", "muted"] : ["May still lie there", "warn"];
    setText(where, ...(each.in_view ? ["", ""] : fate));
  });
  let detail = gauze.sightings.length ? "" : "No sightings.";
  if (gauze.forgotten) detail = `${gauze.forgotten} older sightings no longer fit.`;
  if (!perception) detail = "Sightings are not being updated.";
  else if (!perception.tasks.includes("gauze")) detail = "Perception does not look for gauze.";
  setText(byId("sightings-detail"), detail);
  setText(byId("restore"), `Restore ${gauze.dismissed} dismissed`);
  byId("restore").hidden = !gauze.dismissed;
  byId("restore").parentElement.hidden = !detail && !gauze.dismissed;
}

function keepCopy(tally) {
  if (earlier?.console_id === tally.console_id || !(earlier?.pieces_in || earlier?.pieces_out)) earlier = null;
  byId("earlier-tally").hidden = !earlier;
  if (earlier) {
    const when = new Date(earlier.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const counts = `${earlier.pieces_in} in, ${earlier.pieces_out} out`;
    setText(byId("earlier-tally-text"), `An earlier run${earlier.name && ` of ${earlier.name}`} counted ${counts} (${when}).`);
  }
  // An offer that nobody answers must not keep this run's count from being copied.
  if ((!earlier || tally.pieces_in || tally.pieces_out) && JSON.stringify(tally) !== copied) {
    copied = JSON.stringify(tally);
    localStorage.setItem(COPY_KEY, JSON.stringify({ ...tally, time: Date.now() }));
  }
}

function createCard({ key }) {
  const dismiss = () => act("The sighting was not dismissed", "/gauze/dismiss", { key });
  return element(
    "div",
    { className: "sighting" },
    element("img", { alt: "Where the gauze was last seen", loading: "lazy" }),
    element("button", { onclick: dismiss, ariaLabel: "Dismiss this sighting", title: "Dismiss" }, "×"),
    element("span"),
    element("span"),
  );
}

for (const button of document.querySelectorAll("[data-count]")) {
  button.onclick = () => count({ [button.dataset.count]: Number(button.dataset.by) });
}
byId("restore").onclick = () => act("The sightings were not restored", "/gauze/restore");
byId("drop-tally").onclick = () => (earlier = null);
byId("add-tally").onclick = async () => {
  const offered = earlier;
  earlier = null; // at once, so that a double tap adds it once
  if (offered && !(await count({ pieces_in: offered.pieces_in, pieces_out: offered.pieces_out }))) earlier = offered;
};
// Asked within the page: a browser's dialog would block Stop.
byId("new-count").onclick = () => (byId("confirm-new-count").hidden = false);
byId("keep-count").onclick = () => (byId("confirm-new-count").hidden = true);
byId("reset-count").onclick = () => {
  byId("confirm-new-count").hidden = true;
  act("The count was not cleared", "/gauze/reset");
};
