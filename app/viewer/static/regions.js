// A run's regions: those that it holds, under this page's edits that are still to be saved.

import { ask, Gone } from "./api.js";
import { amend, batch, computed, derived, effect, inTurn, remembered, signal } from "./signals.js";
import { facts, live, run, runKey, status, view } from "./state.js";

export const MOST_REGIONS = 1000;
const PALETTE = ["#ffffff", "#ff8a80", "#ffb74d", "#e6a3ff", "#80d8ff", "#ff80bf"];
export const regionColour = (number) => PALETTE[number % PALETTE.length];

/** A region is known by its content, in every tab and in the file alike. */
export const keyOf = (region) => region && JSON.stringify([region.name, region.position ?? null, region.corners]);

const stored = signal({ run: null, regions: [] });
const unsaved = remembered("unsaved", {}); // by run: [{ before, after }]
const failure = signal(null);
const history = signal({ run: null, done: [], undone: [] });

/** As the viewer applies an edit to the file. */
function applied(regions, { before, after }) {
  const at = regions.findIndex((region) => keyOf(region) === keyOf(before));
  const rest = at < 0 ? regions : regions.toSpliced(at, 1);
  if (!after || rest.some((region) => keyOf(region) === keyOf(after))) return rest;
  return rest.toSpliced(at < 0 ? rest.length : at, 0, after);
}

const regionsOf = (key) => (unsaved.value[key] ?? []).reduce(applied, stored.value.run === key ? stored.value.regions : []);
export const allRegions = computed(() => regionsOf(runKey.value));

/** Those of the position on show, or of every position. */
const position = computed(() => facts.value?.place.position ?? 0);
export const regions = derived(() => allRegions.value.filter((region) => (region.position ?? position.value) === position.value));
export const selected = computed(() => regions.value.find((region) => keyOf(region) === view.selected.value) ?? null);

export const regionTrouble = computed(() => {
  if (!failure.value || status.value.lost) return null;
  if (!Object.keys(unsaved.value).length) return `The regions cannot be read. ${failure.value}`;
  return `Regions are not saved yet. ${failure.value} The page keeps trying, and its exports have them.`;
});

function forget(key, count) {
  const { [key]: edits = [], ...others } = unsaved.peek();
  if (count) unsaved.value = edits.length > count ? { ...others, [key]: edits.slice(count) } : others;
}

const save = inTurn(async () => {
  let problem = null;
  for (const key of new Set([runKey.peek(), ...Object.keys(unsaved.peek())].filter(Boolean))) {
    const edits = unsaved.peek()[key] ?? [];
    const take = (found) => key === runKey.peek() && (stored.value = { run: key, regions: found });
    try {
      const found = await ask("regions", { edits }, key);
      batch(() => (take(found), forget(key, edits.length)));
    } catch (error) {
      if (error instanceof Gone) forget(key, edits.length);
      else problem = error.message;
      if (edits.length) await ask("regions", {}, key).then(take, () => {});
    }
  }
  failure.value = problem;
});
const version = computed(() => `${runKey.value} ${run.value?.regions}`);
effect(() => void (version.value, unsaved.value, save()));
effect(() => void (status.value, failure.peek() && save()));
addEventListener("beforeunload", (event) => failure.value && Object.keys(unsaved.value).length && event.preventDefault());

function send(...edits) {
  amend(unsaved, { [runKey.peek()]: [...(unsaved.peek()[runKey.peek()] ?? []), ...edits] });
}

export const steps = computed(() => (history.value.run === runKey.value ? history.value : { done: [], undone: [] }));

function take(step, done, undone) {
  batch(() => {
    send(step);
    view.selected.value = keyOf(step.after);
    history.value = { run: runKey.value, done, undone };
  });
}

/** Replace a region. With null before it adds one, and with null after it deletes one. */
export function edit(before, after) {
  if (keyOf(before) !== keyOf(after)) take({ before, after }, [...steps.value.done, { before, after }], []);
}

export function undo() {
  const [{ done, undone }, step] = [steps.value, steps.value.done.at(-1)];
  if (step) take({ before: step.after, after: step.before }, done.slice(0, -1), [...undone, step]);
}

export function redo() {
  const [{ done, undone }, step] = [steps.value, steps.value.undone.at(-1)];
  if (step) take(step, [...done, step], undone.slice(0, -1));
}

// Regions drawn on a preview go on to the daemon's next run, which usually shows the same field.
let onPreview = null;
effect(() => {
  if (!live.value) return;
  const carried = onPreview?.run !== runKey.value && onPreview?.regions;
  onPreview = null;
  if (carried?.length) send(...carried.map((after) => ({ before: null, after })));
  if (live.value.preview) onPreview = { run: runKey.value, regions: allRegions.value };
});
