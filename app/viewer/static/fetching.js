// Keeps the picture up to date. It asks for one at a time, and for none while the page is hidden.

import { askPicture, Gone, Lost } from "./api.js";
import { stage } from "./picture.js";
import { ranges, restretched, settle } from "./ranges.js";
import { batch, derived, effect, sleep } from "./signals.js";
import { daemon, facts, isRaw, picture, playing, run, streaming, tab, view } from "./state.js";

const SHORTEST_FRAME_MS = 60;
const LARGE_PIXELS = 500_000;
const REFITTED = ["wipe", "overlay"]; // these repeat a worker's fit, so a stream of them rests in between

const wanted = derived(() => {
  if (!run.value?.frames) return null;
  const [{ key, results, writing }, { layer }] = [run.value, tab.value];
  const look = { layer, colours: view.colours.value, shading: view.shading.value, exposure: view.exposure.value };
  const unprocessed = writing && (isRaw(layer) || daemon.value?.workers === 0);
  return { key, results, place: view.place.value, unprocessed, look, restretched: restretched.value };
});

let waiting = new AbortController(); // for whatever ends when another picture is wanted
effect(() => {
  wanted.value;
  waiting.abort();
  waiting = new AbortController();
});

const rest = (ms) => new Promise((resolve) => AbortSignal.any([waiting.signal, AbortSignal.timeout(Math.ceil(Math.max(ms, 0)))])
  .addEventListener("abort", resolve));

function show(found) {
  const before = picture.peek();
  picture.value = found;
  for (const bitmap of [before?.bitmap, before?.samples]) bitmap?.close();
}

/** A draft goes as JPEG, and at half size where the screen could not show a large image whole. */
async function fetchPicture(now, draft, after = null) {
  const [{ key, place, unprocessed }, [rows, columns]] = [now, stage.shape.peek()];
  const small = draft && stage.zoom * devicePixelRatio < 0.9 && rows * columns > LARGE_PIXELS;
  const wipe = now.look.layer === "wipe";
  const look = { ...now.look, layer: wipe ? "lifetime" : now.look.layer, ranges: ranges.peek(), shrink: small ? 2 : 1 };
  const found = await askPicture({ place, unprocessed, after, look, lossless: !draft }, key, after && waiting.signal);
  if (!found) return null;
  const { frame, layer, limits } = found.facts;
  const beside = { frame, look: { ...look, layer: "samples", ranges: { lifetime: limits } }, lossless: true };
  const samples = wipe && layer === "lifetime" ? await askPicture(beside, key) : null;
  const problem = samples?.facts.problem;
  batch(() => {
    show({ run: key, facts: { ...found.facts, tab: now.look.layer, draft, ...(problem && { note: problem }) }, bitmap: found.bitmap, samples: samples?.bitmap });
    if (now === wanted.peek()) settle(found.facts);
  });
  return { restMs: found.restMs + (samples?.restMs ?? 0) };
}

let drawn = {}; // what the picture answers, and at which version of the run

/** Fetches what is due, and returns how long to rest. */
async function step(now) {
  const [{ version, writing }, shown, start] = [run.peek(), facts.peek(), performance.now()];
  const unsettled = now.place.time === null || !shown?.processed || shown.problem;
  let fetched = null;
  if (now !== drawn.now) fetched = await fetchPicture(now, streaming.peek());
  else if (writing ? unsettled : version !== drawn.version) fetched = await fetchPicture(now, streaming.peek(), shown?.stamp);
  drawn = { now, version };
  if (!fetched && facts.peek()?.draft && !playing.peek()) fetched = await fetchPicture(now, false);
  if (now !== wanted.peek()) return 0;
  const spent = performance.now() - start;
  const refitting = fetched && streaming.peek() && REFITTED.includes(now.look.layer) ? Math.min(2 * spent, 1000) : 0;
  return Math.max(SHORTEST_FRAME_MS - spent, streaming.peek() ? fetched?.restMs ?? 0 : 0, refitting);
}

async function keepPicture() {
  for (;;) {
    const now = wanted.peek();
    try {
      await rest(now && !document.hidden ? await step(now) : 200);
    } catch (error) {
      if (error.name === "AbortError") continue;
      if (error instanceof Lost || error instanceof Gone) {
        drawn = {};
        await sleep(300);
      } else {
        drawn = { now, version: run.peek()?.version };
        show({ run: now.key, facts: { frame: null, place: now.place, problem: error.message } });
        await rest(1000);
      }
    }
  }
}

keepPicture();
