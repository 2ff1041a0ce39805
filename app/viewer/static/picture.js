// Keeps the main picture up to date. It asks for one at a time, and for none while the page is hidden.

import { askPicture, Stale } from "./api.js";
import { $, fixed, say } from "./dom.js";
import { limits } from "./colours.js";
import { showBitmap, Stage } from "./stage.js";
import { emit, on, sleep, state } from "./state.js";

const SHORTEST_FRAME_MS = 60;
const LARGE_PIXELS = 500_000;
const REFITTED = ["wipe", "overlay"]; // these repeat a worker's fit, so a live stream of them rests in between

export const stage = new Stage($("stage"));
let outdated = true;
let draft = false;
let seen = {};

/** Whether the picture on show is on the result's grid, where regions and samples have their places. */
export const onGrid = () => Boolean(state.facts?.processed) && !["camera", "spad"].includes(state.facts.layer);

const growing = () => !state.run.ended || state.daemon?.run?.state === "processing";

function caption({ layer, note, quality }) {
  if (note) return note;
  if (layer === "camera") return "Raw camera frame";
  if (layer === "spad") return "Raw SPAD photon counts";
  if (layer === "overlay") {
    const drift = Math.hypot(quality.drift_y_pitch ?? 0, quality.drift_x_pitch ?? 0);
    const found = quality.drift_matched === 0 ? "Drift unknown" : `Drift taken out: ${fixed(drift)} pitches`;
    return `Camera in magenta, SPAD array in green. ${found}`;
  }
  if (state.look.layer !== "wipe" || quality.held_out_error == null) return "";
  return `Held-out error ${fixed(quality.held_out_error)} ns; by interpolation ${fixed(quality.interpolation_error)} ns`;
}

/** A stream goes as JPEG, and at half size where the screen could not show a large image whole. */
async function update(streaming) {
  const wipe = state.look.layer === "wipe";
  const small = streaming && stage.zoom * devicePixelRatio < 0.9 && stage.shape[0] * stage.shape[1] > LARGE_PIXELS;
  const look = { ...state.look, ...limits(), layer: wipe ? "lifetime" : state.look.layer, shrink: small ? 2 : 1 };
  const after = outdated ? null : state.facts?.frame;
  outdated = false;
  const found = await askPicture({ place: state.place, after, look, lossless: !streaming });
  if (!found) return false;
  const { facts, bitmap } = found;
  const [low, high] = facts.limits ?? [];
  const samples = wipe && facts.processed
    && (await askPicture({ frame: facts.frame, look: { ...look, layer: "samples", low, high }, lossless: true }));
  stage.setShape(facts.shape);
  showBitmap($("image"), bitmap);
  if (samples) showBitmap($("samples"), samples.bitmap);
  for (const id of ["samples", "wipe"]) $(id).toggleAttribute("hidden", !samples);
  $("stage").dataset.frame = facts.frame;
  $("stage").dataset.layer = facts.layer;
  say($("caption"), caption(facts));
  say($("empty"), "");
  state.facts = facts;
  draft = streaming;
  emit("picture");
  return true;
}

async function step() {
  const following = !state.place && growing();
  if (outdated) return update(state.streaming);
  if (following && (await update(true))) return (state.streaming = true);
  if (state.place && state.playing) return;
  state.streaming = false;
  outdated ||= draft;
}

export async function keepPicture() {
  for (;;) {
    const start = performance.now();
    try {
      if (state.run?.frames && !document.hidden) await step();
    } catch (error) {
      if (!(error instanceof Stale)) say($("empty"), error.message);
      draft = false;
      state.playing = false;
      await sleep(300);
    }
    const spent = performance.now() - start;
    const refitting = state.streaming && !state.place && REFITTED.includes(state.look.layer);
    await sleep(refitting ? Math.min(2 * spent, 1000) : (state.streaming ? SHORTEST_FRAME_MS : 20) - spent);
  }
}

on("look run", () => (outdated = true));
on("status", () => {
  const { version, results } = state.run ?? {};
  const unsettled = !state.facts?.processed || !state.place;
  if (results !== seen.results || (version !== seen.version && unsettled && !state.streaming)) outdated = true;
  seen = { version, results };
  if (state.run?.frames) return;
  say($("empty"), state.run ? "No frames yet." : state.daemon ? "Press Preview to focus, or Record." : "No run to show.");
});
$("fit").onclick = $("stage").ondblclick = () => stage.fit();
