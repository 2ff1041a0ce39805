// The value under the cursor, and the decay with its fit: of the samples there, or else of the selected region.

import { answered } from "./answers.js";
import { $, fill, labelFrame, showIf, svg } from "./dom.js";
import { fixed, withError } from "./numbers.js";
import { stage } from "./picture.js";
import { paint, Plot } from "./plot.js";
import { figures } from "./region_table.js";
import { selected } from "./regions.js";
import { computed, effect, signal } from "./signals.js";
import { facts, hasLifetimes, onGrid, run, tab, view } from "./state.js";

const pointer = signal(null);
$("stage").addEventListener("pointermove", (event) => (pointer.value = event.buttons ? null : event));
$("stage").addEventListener("pointerleave", () => (pointer.value = null));

const cursor = computed(() => {
  const place = pointer.value && facts.value?.tab === tab.value?.layer && facts.value?.layer && stage.placeOf(pointer.value);
  return place && stage.holds(place) ? place : null;
});

const { ofFrame: point } = answered("point", () => {
  if (!cursor.value) return null;
  const [[y, x], { layer }] = [cursor.value, tab.value];
  const body = { layer: ["wipe", "overlay"].includes(layer) ? "lifetime" : layer, exposure: view.exposure.value, count: view.samples.value };
  return { of: facts.value, body, detail: { y, x } };
});

/** { frame, heading, decay } */
const shown = computed(() => {
  const { frame, answer, error, detail } = (cursor.value ? point.value : selected.value && figures.value) ?? {};
  if (!answer) return { frame, heading: error ?? (cursor.value || !facts.value?.layer ? "" : "Point at the image.") };
  if (!cursor.value) {
    const row = answer.rows[detail.selected];
    return { frame, heading: row?.spad_samples == null ? "" : `${row.region}: ${row.spad_samples} samples pooled`, decay: answer.decay };
  }
  const { label, x, y, value, std, unit, decay } = answer;
  return { frame, heading: `${label} at x ${x}, y ${y}: ${withError(value, std)} ${unit}`.trim(), decay };
});

const hasDecays = computed(() => hasLifetimes.value && run.value.has_photons);
showIf("decay-pane", () => run.value?.frames);
for (const id of ["decay", "residuals", "pooling"]) showIf(id, () => hasDecays.value);
fill("decay-title", () => (hasDecays.value ? "Decay" : "Cursor"));
labelFrame("decay-frame", () => shown.value.frame);

effect(() => void ($("pooling").value = view.samples.value));
$("pooling").onchange = ({ target }) => (view.samples.value = +target.value);

fill("decay-text", () => {
  const { heading, decay } = shown.value;
  if (!decay) return hasLifetimes.value && !hasDecays.value ? `${heading}\nThis run holds no photon counts.` : heading;
  const total = Math.round(decay.counts.reduce((sum, count) => sum + count, 0)).toLocaleString("en");
  return `${heading}\nFit ${withError(decay.lifetime, decay.lifetime_std)} ns · ${total} counts · χ² ${fixed(decay.chi_square)}`;
});

fill("marks", () => ((onGrid.value && point.value?.answer?.places) || []).map(([y, x]) =>
  svg`<circle cx=${x} cy=${y} r=${Math.max(0.6, 1 / stage.zoom)} stroke="#fff" />`));

const logarithms = (values) => values.map((value) => (value > 0 ? Math.log10(value) : NaN));
const decadeText = (power) => (power < 3 ? `${10 ** power}` : power < 6 ? `${10 ** (power - 3)}k` : `${10 ** (power - 6)}M`);
const curve = computed(() => shown.value.decay ?? null);
const span = (times) => [Math.min(times[0], 0), times.at(-1)];

paint("decay", (canvas) => {
  const { times_ns: times = [0, 12.5], counts = [], fitted = [] } = curve.value ?? {};
  const top = Math.log10(Math.max(...counts, 10)) + 0.15;
  const bottom = Math.max(-0.3, Math.min(Math.log10(Math.min(...counts)) - 0.2, top - 2));
  const powers = [...Array(Math.floor(top) + 1).keys()].filter((power) => power >= bottom);
  const plot = new Plot(canvas, { x: span(times), y: [bottom, top], yLabel: "counts", yTicks: powers.map((p) => [p, decadeText(p)]) });
  plot.dots(times, logarithms(counts), "#58b4ff");
  plot.line(times, logarithms(fitted), "#f2b84b");
});

paint("residuals", (canvas) => {
  const { times_ns: times = [0, 12.5], residuals = [] } = curve.value ?? {};
  const reach = Math.ceil(Math.max(3, ...residuals.map(Math.abs)));
  const yTicks = [[-reach, `−${reach}`], [reach, `${reach}`]];
  new Plot(canvas, { x: span(times), y: [-reach, reach], xLabel: "ns", yLabel: "σ", yTicks }).line(times, residuals, "#58b4ff", 1);
});
