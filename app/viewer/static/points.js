// Registering the detectors by picking the same features in both raw pictures.

import { ask, askPicture } from "./api.js";
import { $, enableIf, fill, svg, toast } from "./dom.js";
import { amend, computed, signal } from "./signals.js";
import { showBitmap, Stage } from "./stage.js";
import { facts, live, runKey } from "./state.js";

const LEAST_POINTS = 4;

/** The `run` and `frame` whose pictures are shown, each side's facts, and the `picks` as [side, place]. */
const picking = signal({ picks: [] });
const placesOn = (side) => picking.value.picks.filter(([name]) => name === side).map(([, place]) => place);

const stages = Object.fromEntries(["camera", "spad"].map((side) => {
  const stage = new Stage($(`${side}-stage`), computed(() => picking.value[side]?.shape ?? [1, 1]));
  stage.onPick = (place) => stage.holds(place) && amend(picking, { picks: [...picking.value.picks, [side, place]], refusal: null });
  fill(`${side}-points`, () => placesOn(side).map(([y, x], i) => svg`
    <circle cx=${x} cy=${y} r=${5 / stage.zoom} stroke="#f2b84b" /><text x=${x} y=${y} dx="0.6em" dy="-0.4em" fill="#f2b84b">${i + 1}</text>`));
  return [side, stage];
}));

const counts = computed(() => [placesOn("camera").length, placesOn("spad").length]);
fill("points-text", () => picking.value.refusal ?? `${counts.value[0]} on the camera, ${counts.value[1]} on the SPAD array`);
enableIf("points-save", () => !picking.value.saving && counts.value[0] === counts.value[1] && counts.value[0] >= LEAST_POINTS);
enableIf("points-undo", () => picking.value.picks.length);
enableIf("register", () => live.value && facts.value?.frame != null && !facts.value.camera_only);

$("register").onclick = async () => {
  const [run, { frame }] = [runKey.value, facts.value];
  try {
    const sides = await Promise.all(Object.entries(stages).map(async ([layer, stage]) => {
      const { facts: found, bitmap } = await askPicture({ frame, look: { layer }, lossless: true }, run);
      if (!bitmap) throw new Error(found.problem);
      showBitmap(stage.world.querySelector("canvas"), bitmap);
      return [layer, found];
    }));
    picking.value = { run, frame, picks: [], ...Object.fromEntries(sides) };
    $("points").showModal();
  } catch (error) {
    toast(error.message);
  }
};
$("points-undo").onclick = () => amend(picking, { picks: picking.value.picks.slice(0, -1), refusal: null });
$("points-save").onclick = async () => {
  const { run, frame, spad: { stretch } } = picking.value;
  const spad = placesOn("spad").map((place) => place.map((value, axis) => (value + 0.5) / stretch[axis] - 0.5));
  amend(picking, { saving: true });
  try {
    toast(await ask("register", { frame, camera: placesOn("camera"), spad }, run), 15);
    $("points").close();
  } catch (error) {
    amend(picking, { saving: false, refusal: error.message });
  }
};
$("points-close").onclick = () => $("points").close();
