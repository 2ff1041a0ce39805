// Regions and cells over time, with the run's marks.

import { answered } from "./answers.js";
import { cellTraces, FOLLOWED_COLOUR } from "./cells.js";
import { fill, showIf } from "./dom.js";
import { paint, Plot } from "./plot.js";
import { aboutRegions } from "./region_table.js";
import { regionColour } from "./regions.js";
import { computed, derived } from "./signals.js";
import { facts, measure, measured, run } from "./state.js";

const MARK_ROWS = 3;
const { ofSeries: courses } = answered("courses", () => aboutRegions(measured.value));
const marks = derived(() => run.value?.marks ?? []);

/** From back to front, each as { times, values, errors, colour, width }. */
const lines = computed(() => {
  const [regions, cells] = [courses.value?.answer, cellTraces.value];
  const ofCells = (cells ? [
    ...cells.some.map((values) => ({ values, colour: "#97a3b355", width: 1 })),
    { values: cells.mean, colour: "#58b4ff", width: 2 },
    cells.followed && { ...cells.followed, colour: FOLLOWED_COLOUR, width: 2 },
  ] : []).filter(Boolean).map((line) => ({ ...line, times: cells.times }));
  const ofRegions = regions?.values.map((values, n) => ({ times: regions.times, values, errors: regions.errors[n], colour: regionColour(n) }));
  return [...ofCells, ...(ofRegions ?? [])].filter(({ values }) => values.some(Number.isFinite));
});

/** The ends of the 95% band. */
const edge = ({ values, errors }, sign) => values.map((value, i) => (value ?? NaN) + sign * 1.96 * (errors?.[i] ?? 0));
const span = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

showIf("trace-section", () => lines.value.length && run.value.sizes.time > 1);
fill("traces-text", () => [measure.value?.label.replace(/ \(.*\)$/, ""), facts.value?.where].filter(Boolean).join(" · "));
showIf("cell-legend", () => cellTraces.value);

paint("courses", (canvas) => {
  if (!lines.value.length) return;
  const [low, high] = span(lines.value.flatMap((line) => [...edge(line, -1), ...edge(line, 1)]).filter(Number.isFinite));
  const [first, last] = span([...lines.value.flatMap(({ times }) => times), ...marks.value.map(([time]) => time)]);
  const [perUnit, unit] = last < 300 ? [1, "s"] : last < 18_000 ? [60, "min"] : [3600, "h"];
  const [margin, slack] = [0.08 * (high - low) || 0.05 * Math.abs(high) || 1, 0.02 * (last - first) || 1];
  const [x, y] = [[(first - slack) / perUnit, (last + slack) / perUnit], [low - margin, high + 2 * margin]];
  const plot = new Plot(canvas, { x, y, xLabel: unit, yLabel: measure.value.unit || " " });
  for (const line of lines.value) {
    const times = line.times.map((time) => time / perUnit);
    if (line.errors) plot.band(times, edge(line, -1), edge(line, 1), `${line.colour}30`);
    plot.line(times, line.values, line.colour, line.width);
    if (line.errors && times.length <= 30) plot.dots(times, line.values, line.colour, 2);
  }
  marks.value.forEach(([time, text], n) => plot.mark(time / perUnit, text, "#f2b84b", n % MARK_ROWS));
  if (facts.value?.time_s != null) plot.line([0, 0].fill(facts.value.time_s / perUnit), y, "#e3e8ef80", 1);
  canvas.ariaLabel = `${lines.value.length} traces. Marks: ${marks.value.map(([, text]) => text).join(", ") || "none"}`;
});
