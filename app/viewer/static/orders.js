// Orders to the daemon. They wait their turn, so no button is ever dead because another order is on its way.

import { ask } from "./api.js";
import { toast } from "./dom.js";
import { computed, signal } from "./signals.js";
import { daemon, underWay } from "./state.js";
import { refresh } from "./status.js";

const waiting = signal(0);
let queue = Promise.resolve();

export const busy = computed(() => waiting.value > 0);
export const previewing = computed(() => underWay(daemon.value?.run) && daemon.value.run.preview);
export const recording = computed(() => underWay(daemon.value?.run) && !daemon.value.run.preview);

/** What the page calls a field. */
export const labelOf = (field) => field.dataset.label ?? field.labels[0].firstChild.textContent.trim();

/** A message in the page's words: a field's `data-key` is the daemon's name for it. */
export function inPageWords(message) {
  return [...document.querySelectorAll("[data-key]")].reduce((text, field) => {
    const key = field.dataset.key.replace(".", "\\.");
    const bare = /[_.]|^fps$/.test(key) ? `|${key}` : ""; // a plain word, such as "frames", needs its section
    return text.replace(new RegExp(`\\b(?:(?:plan|acquisition)\\.(?:sequence\\.)?${key}${bare})\\b`, "g"), labelOf(field));
  }, message.replace(/^The (request|plan): /, "").replace(/^The sequence's /, ""));
}

/** Resolves to whether it was obeyed, once the page shows its effect. */
export function order(body) {
  waiting.value++;
  return (queue = queue.then(async () => {
    const obeyed = await ask("order", body).then(() => true, (error) => toast(inPageWords(error.message), 12));
    await refresh();
    waiting.value--;
    return Boolean(obeyed);
  }));
}
