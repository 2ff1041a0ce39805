// The histogram of the map on show, in its colours.

import { stops } from "./colours.js";
import { $ } from "./dom.js";
import { clear, Plot } from "./plot.js";
import { on, paced, state } from "./state.js";

const draw = paced(() => {
  const { histogram, limits, layer } = state.facts ?? {};
  if (!histogram) return clear($("histogram"));
  const { from, to, counts } = histogram;
  const plot = new Plot($("histogram"), { x: [from, to], y: [0, Math.max(...counts, 1)], xLabel: state.run.maps[layer] || " " });
  const fill = limits ? plot.pen.createLinearGradient(plot.x(limits[0]), 0, plot.x(limits[1]), 0) : "#97a3b3";
  if (limits) stops().forEach((colour, i, all) => fill.addColorStop(i / (all.length - 1), colour));
  const edges = counts.flatMap((_, i) => [i, i + 1]).map((i) => from + ((to - from) * i) / counts.length);
  plot.band(edges, edges.map(() => 0), counts.flatMap((count) => [count, count]), fill);
}, 25);

on("picture run", draw);
new ResizeObserver(draw).observe($("histogram"));
