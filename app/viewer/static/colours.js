// The colour bar, its controls, and the histogram of the picture on show.

import { ask } from "./api.js";
import { $, fill, html, labelFrame, pressIf, showIf, tabs, toast } from "./dom.js";
import { paint, Plot, roundNumbers } from "./plot.js";
import { rangeOf, setRange } from "./ranges.js";
import { computed, derived, effect } from "./signals.js";
import { facts, run, view } from "./state.js";

const tables = await ask("colours");

/** How the picture's values become colours; null if they do not, as in the overlay. */
const scale = derived(() => {
  const { limits, layer, unit, label, grey, shaded } = facts.value ?? {};
  const stops = grey ? ["#000", "#fff"] : tables[view.colours.value].map((rgb) => `rgb(${rgb})`);
  return limits ? { limits, layer, unit, label, grey, shaded, stops } : null;
});

fill("colour-bar", () => {
  if (!scale.value) return "";
  const { limits: [low, high], unit, stops } = scale.value;
  const tick = ([value, text]) => html`<li .style=${`bottom: ${(100 * (value - low)) / (high - low)}%`}>${text}</li>`;
  return html`<span id="unit">${unit || "\u00a0"}</span><div>
    <i id="gradient" .style=${`background: linear-gradient(to top, ${stops})`}></i>
    <ol id="ticks">${roundNumbers(low, high, 7).map(tick)}</ol></div>`;
});

function showEnds() {
  ["low", "high"].forEach((id, end) => {
    const value = scale.value?.limits[end];
    if ($(id) !== document.activeElement) $(id).value = value == null ? "" : +value.toPrecision(4);
  });
}
effect(showEnds);
$("low").onchange = $("high").onchange = () => {
  const [low, high] = [$("low").valueAsNumber, $("high").valueAsNumber];
  if (low < high) return setRange(scale.value.layer, { low, high, auto: false });
  toast("The colour bar's lower end must be below its upper end.");
};
$("auto").onclick = () => setRange(scale.value.layer, null);
pressIf("auto", () => rangeOf(scale.value?.layer)?.auto ?? true);
showIf("range", () => scale.value);

fill("colours", () => Object.keys(tables).map((name) => html`<option .selected=${name === view.colours.value}>${name}</option>`));
$("colours").onchange = ({ target }) => (view.colours.value = target.value);
showIf("colours", () => !scale.value?.grey);
effect(() => void ($("shading").checked = view.shading.value));
$("shading").onchange = ({ target }) => (view.shading.value = target.checked);
showIf("shading-field", () => scale.value?.shaded);

export const pane = computed(() => (run.value?.has_phasors ? view.pane.value : "histogram"));
tabs("spread", view.pane, pane);
showIf("phasor-tab", () => run.value?.has_phasors);
showIf("histogram-pane", () => pane.value === "histogram");
showIf("histogram-frame", () => pane.value === "histogram");
labelFrame("histogram-frame", () => (facts.value?.histogram ? facts.value.frame : null));

paint("histogram", (canvas) => {
  if (!facts.value?.histogram) return;
  const [{ from, to, counts }, { limits, unit, label, grey, stops }] = [facts.value.histogram, scale.value];
  const plot = new Plot(canvas, { x: [from, to], y: [0, Math.max(...counts, 1)], xLabel: unit || label });
  const colours = grey ? "#97a3b3" : plot.pen.createLinearGradient(plot.x(limits[0]), 0, plot.x(limits[1]), 0);
  if (!grey) stops.forEach((colour, i) => colours.addColorStop(i / (stops.length - 1), colour));
  const edges = counts.flatMap((_, i) => [i, i + 1]).map((i) => from + ((to - from) * i) / counts.length);
  plot.band(edges, edges.map(() => 0), counts.flatMap((count) => [count, count]), colours);
});
