// The decay, its fit and the residuals: under the cursor, or else of the selected region.

import { ask, Stale } from "./api.js";
import { $, fixed, shape, withError } from "./dom.js";
import { onGrid, stage } from "./picture.js";
import { Plot } from "./plot.js";
import { cameraOnly, on, paced, state } from "./state.js";

let cursor = null;
let ofRegion = null;
let last = [null, "Point at the image."];

const logarithms = (values) => values.map((value) => (value > 0 ? Math.log10(value) : NaN));
const decadeText = (power) => (power < 3 ? `${10 ** power}` : power < 6 ? `${10 ** (power - 3)}k` : `${10 ** (power - 6)}M`);

function show(decay, heading) {
  last = [decay, heading];
  const { times_ns: times = [0, 12.5], counts = [], fitted = [], residuals = [] } = decay ?? {};
  const total = Math.round(counts.reduce((sum, count) => sum + count, 0)).toLocaleString("en");
  const fit = decay && `Fit ${withError(decay.lifetime, decay.lifetime_std)} ns · ${total} counts · χ² ${fixed(decay.chi_square)}`;
  $("decay-text").textContent = `${heading}\n${fit || ""}`;
  const x = [Math.min(times[0], 0), times.at(-1)];
  const top = Math.log10(Math.max(...counts, 10)) + 0.15;
  const bottom = Math.max(-0.3, Math.min(Math.log10(Math.min(...counts)) - 0.2, top - 2));
  const powers = [...Array(Math.floor(top) + 1).keys()].filter((power) => power >= bottom);
  const upper = new Plot($("decay"), { x, y: [bottom, top], yLabel: "counts", yTicks: powers.map((p) => [p, decadeText(p)]) });
  upper.dots(times, logarithms(counts), "#58b4ff");
  upper.line(times, logarithms(fitted), "#f2b84b");
  const reach = Math.ceil(Math.max(3, ...residuals.map(Math.abs)));
  const yTicks = [[-reach, `−${reach}`], [0, "0"], [reach, `${reach}`]];
  new Plot($("residuals"), { x, y: [-reach, reach], xLabel: "ns", yLabel: "σ", yTicks }).line(times, residuals, "#58b4ff", 1);
}

/** What to show while the cursor is off the image: `decay` under a heading, or with no heading nothing new. */
export function showRegionDecay(decay, heading) {
  ofRegion = heading ? [decay, heading] : null;
  if (!cursor && ofRegion) show(...ofRegion);
}

const update = paced(async () => {
  if (!cursor || !onGrid() || cameraOnly()) return $("marks").replaceChildren();
  const [y, x] = cursor;
  try {
    const found = await ask("point", { frame: state.facts.frame, y, x, count: +$("pooling").value });
    if (!cursor) return;
    const here = `Image at x ${Math.round(x)}, y ${Math.round(y)}: ${withError(found.lifetime, found.lifetime_std)} ns`;
    show(found.decay, state.run.has_photons ? here : `${here}\nThis run holds no photon counts.`);
    const r = Math.max(0.6, 1 / stage.zoom);
    $("marks").replaceChildren(...found.places.map(([cy, cx]) => shape("circle", { cx, cy, r, stroke: "#fff" })));
  } catch (error) {
    if (!(error instanceof Stale)) show(null, error.message);
  }
}, 4);

function point(place) {
  const left = cursor && !place;
  cursor = place;
  if (left && ofRegion) show(...ofRegion);
  update();
}

$("stage").addEventListener("pointermove", (event) => {
  const place = stage.placeOf(event);
  point(stage.holds(place) && !event.buttons ? place : null);
});
$("stage").addEventListener("pointerleave", () => point(null));
on("picture", () => cursor && update());
on("run", () => show((ofRegion = null), "Point at the image."));
new ResizeObserver(() => show(...last)).observe($("decay"));
