// The stage, the focus, the channel and the marked positions.

import { ask } from "./api.js";
import { $, enableIf, fill, html, showIf } from "./dom.js";
import { order, recording } from "./orders.js";
import { computed, effect, inTurn, signal } from "./signals.js";
import { daemon, view } from "./state.js";

const POLL_MS = 1000;
const AXES = ["x", "y", "z"];

/** The microscope as it was last read. */
export const controls = signal(null);

const read = inTurn(async () => (controls.value = await ask("controls").catch(() => controls.peek())));
const answering = computed(() => Boolean(daemon.value));
const free = computed(() => answering.value && !recording.value);
effect(() => void (free.value, answering.value && read()));
// Reading asks the devices, which a recording needs for itself.
setInterval(() => free.value && view.setup.value && !document.hidden && read(), POLL_MS);

async function steer(body) {
  const obeyed = await order(body);
  await read();
  return obeyed;
}

enableIf("microscope", () => free.value);
showIf("stage-pane", () => AXES.some((axis) => controls.value?.[axis] != null));
for (const axis of AXES) {
  const field = $(`stage-${axis}`);
  const step = () => $(axis === "z" ? "focus-step" : "stage-step").valueAsNumber || (axis === "z" ? 1 : 10);
  effect(() => {
    const um = controls.value?.[axis];
    field.parentElement.hidden = um == null;
    if (um != null && field !== document.activeElement) field.value = +um.toFixed(2);
  });
  field.onchange = () => field.value && steer({ action: "move", move: { [axis]: field.valueAsNumber } });
  for (const button of field.parentElement.querySelectorAll("button")) {
    button.onclick = () => steer({ action: "move", move: { [axis]: button.value * step(), relative: true } });
  }
}

showIf("light-field", () => controls.value?.channels.length);
fill("light", () => ["", ...(controls.value?.channels ?? [])].map((name) => html`<option value=${name} ?hidden=${!name}>${name || "none"}</option>`));
effect(() => void ($("light").value = controls.value?.channel ?? ""));
$("light").onchange = ({ target }) => steer({ action: "channel", text: target.value });

$("positioning").onsubmit = async (event) => {
  event.preventDefault();
  if (await steer({ action: "mark-position", text: $("position-name").value.trim() || null })) $("position-name").value = "";
};
$("position-name").onkeydown = (event) => event.stopPropagation(); // here Enter submits

fill("positions", () => controls.value?.positions.map(({ name, x, y, z }) => html`<li>
  <button title="Go to ${name}" @click=${() => steer({ action: "move", move: { x, y, z } })}>${name}</button>
  <span>${[x, y, z].filter((um) => um != null).map((um) => +um.toFixed(1)).join(", ")}</span>
  <button title="Forget" aria-label="Forget ${name}" @click=${() => steer({ action: "forget-position", text: name })}>×</button></li>`));
showIf("marked-field", () => controls.value?.positions.length);
