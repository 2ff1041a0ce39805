// Drawing regions on the picture, and keeping them with the run.

import { ask, Stale } from "./api.js";
import { $, drag, shape, tabs, toast } from "./dom.js";
import { onGrid, stage } from "./picture.js";
import { emit, on, paced, state } from "./state.js";

const PALETTE = ["#ffffff", "#ff8a80", "#ffb74d", "#e6a3ff", "#80d8ff", "#ff80bf"];
const MOST_CORNERS = 2000;
const MOST_REGIONS = 1000;
let onPreview = false;
let elsewhere = []; // the regions of other positions; state.regions has those of the one on show
let site = null;
let loaded = false; // until the run's regions are known, keeping any would lose them

export const regionColour = (number) => PALETTE[number % PALETTE.length];

const OUTLINES = {
  box: ([[y0, x0], ...rest], [y1, x1] = rest.at(-1)) => [[y0, x0], [y0, x1], [y1, x1], [y1, x0]],
  ellipse: ([[y0, x0], ...rest], [y1, x1] = rest.at(-1)) =>
    Array.from({ length: 48 }, (_, i) => (Math.PI * i) / 24).map((angle) => [
      (y0 + y1 + (y1 - y0) * Math.sin(angle)) / 2,
      (x0 + x1 + (x1 - x0) * Math.cos(angle)) / 2,
    ]),
  lasso: (path) => path.filter((_, i) => i % Math.ceil(path.length / MOST_CORNERS) === 0),
};

const polygon = (corners, stroke, kind = "") =>
  shape("polygon", { points: corners.map(([y, x]) => `${x},${y}`).join(" "), stroke, class: kind });

const complain = (error) => error instanceof Stale || toast(error.message);
const keep = paced(async () => {
  if (!loaded) return toast("This run's regions.json could not be read, so regions are not kept.");
  await ask("keep-regions", { regions: [...elsewhere, ...state.regions] }).catch(complain);
}, 0);

/** Shows those of all the run's regions that belong to the position on show, or to every position. */
function show(all) {
  site = state.facts?.site ?? null;
  const here = ({ position }) => (position ?? null) === null || position === (site ?? 0);
  elsewhere = all.filter((region) => !here(region));
  Object.assign(state, { regions: all.filter(here), selected: -1 });
  emit("regions");
}

export function setRegions(regions, selected) {
  Object.assign(state, { regions, selected });
  emit("regions");
  keep();
}

function add(corners) {
  if (corners.length < 3) return;
  if (elsewhere.length + state.regions.length >= MOST_REGIONS) return toast(`A run can have ${MOST_REGIONS} regions.`);
  let number = state.regions.length + 1;
  while (state.regions.some(({ name }) => name === `Region ${number}`)) number++;
  const region = { name: `Region ${number}`, corners: corners.map((place) => place.map((value) => +value.toFixed(2))) };
  setRegions([...state.regions, { ...region, position: site }], state.regions.length);
}

function sketch(event, outline) {
  if (!onGrid()) return toast("Regions are drawn on a frame's result.");
  const path = [stage.placeOf(event)];
  const extend = (now) => {
    path.push(stage.placeOf(now));
    $("draft").replaceChildren(polygon(outline(path), regionColour(state.regions.length)));
  };
  drag(event, extend, () => {
    $("draft").replaceChildren();
    const reach = Math.max(...path.map(([y, x]) => Math.hypot(y - path[0][0], x - path[0][1])));
    if (reach * stage.zoom > 4) add(outline(path));
  });
}

function draw() {
  $("outlines").replaceChildren(...state.regions.flatMap(({ name, corners }, number) => {
    const [y, x] = [0, 1].map((axis) => Math.min(...corners.map((place) => place[axis])));
    const colour = regionColour(number);
    return [
      polygon(corners, colour, number === state.selected ? "selected" : ""),
      shape("text", { x, y, dy: "-0.4em", fill: colour }, name),
    ];
  }));
}

tabs($("tools"), (tool) => (stage.tool = OUTLINES[tool] && ((event) => sketch(event, OUTLINES[tool]))));
on("regions", draw);
on("picture", () => {
  $("outlines").style.display = onGrid() ? "" : "none";
  if ((state.facts?.site ?? null) !== site) show([...elsewhere, ...state.regions]);
});
on("run", async () => {
  // Regions drawn on a preview go on to the next run, which usually shows the same field.
  const carried = onPreview ? state.regions : [];
  onPreview = Boolean(state.daemon?.run?.preview);
  loaded = false;
  show([]);
  try {
    const kept = state.run ? await ask("regions") : [];
    loaded = true;
    if (!kept.length && carried.length) return setRegions(carried, -1);
    show(kept);
  } catch (error) {
    complain(error);
  }
});
