// Finding and filling elements. Text only ever goes in as text.

import { render } from "./lib-lit-html.js";
import { effect, signal } from "./signals.js";

export { html, svg } from "./lib-lit-html.js";

export const $ = (id) => document.getElementById(id);

/** Keep an element's content as `template` gives it. Elements are reused, so no click is lost to a redraw. */
export const fill = (id, template) => effect(() => void render(template(), $(id)));

export const showIf = (id, condition) => effect(() => void $(id).toggleAttribute("hidden", !condition()));

export const enableIf = (id, condition) => effect(() => void ($(id).disabled = !condition()));

export const pressIf = (id, condition) => effect(() => $(id).setAttribute("aria-pressed", Boolean(condition())));

/** An element that is hidden while it has nothing to say. */
export function say(id, text) {
  fill(id, () => text() || "");
  showIf(id, text);
}

/** The label of the frame that a panel's numbers belong to. */
export function labelFrame(id, frame) {
  fill(id, () => (frame() == null ? "" : `frame ${frame()}`));
}

/** A row of buttons, of which the one with the signal's value is down. */
export function tabs(id, chosen, shown = chosen) {
  $(id).addEventListener("click", ({ target }) => target.matches("button") && (chosen.value = target.value));
  effect(() => {
    for (const button of $(id).children) button.setAttribute("aria-pressed", button.value === shown.value);
  });
}

/** Follow a pressed pointer until it is released, or taken away: `released` then gets null. */
export function drag(event, moved, released = () => {}) {
  const watch = new AbortController();
  const options = { signal: watch.signal };
  let far = false;
  const end = (last) => {
    watch.abort();
    released(last.type === "pointerup" ? last : null, far);
  };
  addEventListener("pointermove", (now) => {
    far ||= Math.hypot(now.clientX - event.clientX, now.clientY - event.clientY) > 4;
    if (far) moved(now);
  }, options);
  addEventListener("pointercancel", end, options);
  addEventListener("pointerup", end, options);
}

/** Whether a key is meant for a field or a dialog, and not for the picture. */
export const typing = ({ target }) => Boolean(target.closest("input, select, dialog"));

// A double click on a button is one click: the second would hit whatever the first has put in its place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not(.repeats)")) return;
  event.stopPropagation();
  event.preventDefault();
}, { capture: true });

const toasted = signal("");
let toastTimer;
say("toast", () => toasted.value);

export function toast(text, seconds = 8) {
  toasted.value = text;
  clearTimeout(toastTimer);
  if (seconds) toastTimer = setTimeout(() => (toasted.value = ""), 1000 * seconds);
}
