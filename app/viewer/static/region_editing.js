// Drawing, selecting, moving and reshaping regions, by mouse and by keyboard.

import { followCellAt } from "./cells.js";
import { $, drag, enableIf, fill, showIf, svg, tabs, toast, typing } from "./dom.js";
import { bounds, encloses, moved, OUTLINES, points, rounded, stretched } from "./outlines.js";
import { stage } from "./picture.js";
import { allRegions, edit, keyOf, MOST_REGIONS, redo, regionColour, regions, selected, steps, undo } from "./regions.js";
import { signal } from "./signals.js";
import { facts, go, onGrid, run, view } from "./state.js";

const HANDLE_DOTS = 4;
const KEY_DOTS = 4;
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** While the pointer is down: the new `corners`, and the `region` that they are for, if it is not a new one. */
const draft = signal(null);

fill("outlines", () => (onGrid.value ? regions.value : []).map((region, number) => {
  const corners = keyOf(draft.value?.region) === keyOf(region) ? draft.value.corners : region.corners;
  const [box, colour, r] = [bounds(corners), regionColour(number), HANDLE_DOTS / stage.zoom];
  const chosen = region === selected.value;
  const handles = (chosen ? box : []).map(([y, x]) => svg`<rect x=${x - r} y=${y - r} width=${2 * r} height=${2 * r} fill=${colour} />`);
  return svg`<polygon points=${points(corners)} stroke=${colour} class=${chosen ? "selected" : ""} />
    <text x=${box[0][1]} y=${box[0][0]} dy="-0.6em" fill=${colour}>${region.name}</text>${handles}`;
}));
fill("draft", () => (draft.value && !draft.value.region
  ? svg`<polygon points=${points(draft.value.corners)} stroke=${regionColour(regions.value.length)} />` : ""));

function add(corners) {
  if (corners.length < 3) return;
  if (allRegions.value.length >= MOST_REGIONS) return toast(`A run can have ${MOST_REGIONS} regions.`);
  let number = regions.value.length + 1;
  while (allRegions.value.some(({ name }) => name === `Region ${number}`)) number++;
  edit(null, { name: `Region ${number}`, corners: rounded(corners), position: facts.value.site });
}

const reshape = (region, corners) => edit(region, { ...region, corners: rounded(corners) });

/** Follow the pointer with the outline that `shape` makes of its path. */
function sketch(event, region, shape) {
  const path = [stage.placeOf(event)];
  go();
  drag(event, (now) => {
    path.push(stage.placeOf(now));
    draft.value = { region, corners: shape(path) };
  }, (end, far) => {
    draft.value = null;
    if (end && far) region ? reshape(region, shape(path)) : add(shape(path));
  });
  return true;
}

stage.onPress = (event) => {
  const [place, region, outline] = [stage.placeOf(event), selected.value, OUTLINES[view.tool.value]];
  if (!onGrid.value) return outline && run.value?.results && !toast("Regions are drawn on a frame's result.");
  const near = (corner) => corner.every((value, axis) => Math.abs(value - place[axis]) * stage.zoom <= 2 * HANDLE_DOTS);
  const handle = region ? bounds(region.corners).findIndex(near) : -1;
  if (handle >= 0) return sketch(event, region, (path) => stretched(region.corners, handle, path.at(-1)));
  if (outline) return sketch(event, null, outline);
  if (!region || !encloses(region.corners, place)) return false;
  return sketch(event, region, (path) => moved(region.corners, path.at(-1).map((value, axis) => value - place[axis])));
};

stage.onPick = (place) => {
  if (!onGrid.value) return;
  view.selected.value = keyOf(regions.value.findLast(({ corners }) => encloses(corners, place))) ?? null;
  followCellAt(place);
};

/** What a key does, if anything. */
function action({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const [region, letter] = [selected.value, key.toLowerCase()];
  if (ctrlKey || metaKey) return { z: shiftKey ? redo : undo, y: redo }[letter];
  if (altKey) return null;
  if (letter === "n" && onGrid.value) {
    return () => add(OUTLINES.box([0.4, 0.6].map((share) => stage.shape.value.map((length) => share * length))));
  }
  if (!region) return null;
  if (key === "Escape") return () => (view.selected.value = null);
  if (key === "Delete" || key === "Backspace") return () => edit(region, null);
  if (!ARROWS[key] || !onGrid.value) return null;
  const step = ARROWS[key].map((sign) => sign * Math.max(1, Math.round(KEY_DOTS / stage.zoom)));
  const [corner] = moved([bounds(region.corners)[2]], step);
  return () => reshape(region, shiftKey ? stretched(region.corners, 2, corner) : moved(region.corners, step));
}

addEventListener("keydown", (event) => {
  const act = !typing(event) && action(event);
  if (!act) return;
  event.preventDefault();
  act();
}, { capture: true });

tabs("tools", view.tool);
showIf("tools", () => run.value?.results);
$("undo").onclick = undo;
$("redo").onclick = redo;
enableIf("undo", () => steps.value.done.length);
enableIf("redo", () => steps.value.undone.length);
