// Values that tell their readers when they change. Every panel is an effect of them, and keeps no copy.

import { computed, effect, signal } from "./lib-signals-core.js";

export { batch, computed, effect, signal } from "./lib-signals-core.js";

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Like `computed`, but it stays the same object, and wakes nobody, while its content is the same. */
export function derived(derive) {
  let value, text;
  return computed(() => {
    const now = derive();
    if (text !== (text = JSON.stringify(now))) value = now;
    return value;
  });
}

/** A signal that outlasts a reload. Each of the browser's tabs has its own. */
export function remembered(name, initial) {
  const kept = signal(JSON.parse(sessionStorage.getItem(name)) ?? initial);
  effect(() => sessionStorage.setItem(name, JSON.stringify(kept.value)));
  return kept;
}

/** Change some fields of a signal that holds an object. */
export const amend = (target, changes) => (target.value = { ...target.peek(), ...changes });

/** Returns a function that has `work` done, once at a time. Its promise is of work that began after the call. */
export function inTurn(work) {
  let running = Promise.resolve();
  let next = null;
  return () => (next ??= running = running.catch(reportError).then(() => {
    next = null;
    return work();
  }));
}
