// Keeps asking how the run and the daemon are doing.

import { ask } from "./api.js";
import { batch, inTurn, same } from "./signals.js";
import { NEWEST, playing, status, view } from "./state.js";

const POLL_MS = 500;

function without({ connected, ends_with_daemon, run }) {
  const problem = ends_with_daemon
    ? "The daemon has ended. Start it again with flimfuse daemon, and this page carries on."
    : "The viewer has ended. Start it again with flimfuse view.";
  return { connected, ends_with_daemon, daemon: null, run: run && { ...run, writing: false }, problem, lost: true };
}

/** What was chosen for one run means nothing in another. */
function begin(run) {
  view.last.value = run;
  view.place.value = NEWEST;
  view.ranges.value = Object.fromEntries(Object.entries(view.ranges.peek()).filter(([, { auto }]) => !auto));
  view.finding.value = { channel: null, diameter: view.finding.peek().diameter };
  view.selected.value = view.followed.value = null;
  view.exposure.value = 0;
  playing.value = false;
}

export const refresh = inTurn(async () => {
  const [before, chosen] = [status.peek(), view.run.peek()];
  const now = await ask("state", { chosen, last: view.last.peek().key }).catch(() => without(before));
  if (chosen !== view.run.peek()) return;
  batch(() => {
    const movedOn = chosen === before.daemon?.run?.path && now.daemon?.run && chosen !== now.daemon.run.path;
    if (movedOn || !(now.run || now.problem)) view.run.value = null;
    const run = now.run && { key: now.run.key, created: now.run.created };
    if (run && !same(run, view.last.peek())) begin(run);
    status.value = now;
  });
});

/** Show this run, or with null the daemon's latest. */
export function openRun(key) {
  view.run.value = key;
  return refresh();
}

refresh();
setInterval(() => document.hidden || refresh(), POLL_MS);
