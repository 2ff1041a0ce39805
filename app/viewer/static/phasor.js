// The phasor plot. A circle dragged on it lights up the pixels whose phasors it holds.

import { answered } from "./answers.js";
import { pane } from "./colours.js";
import { $, drag, fill, labelFrame, showIf } from "./dom.js";
import { fixed, percent } from "./numbers.js";
import { paint, Plot } from "./plot.js";
import { effect, signal } from "./signals.js";
import { measured, onGrid, view } from "./state.js";

const possible = () => measured.value && !measured.value.camera_only;
const { ofFrame: found } = answered("phasor", () =>
  (pane.value === "phasor" && possible() ? { of: measured.value, detail: { circle: view.circle.value } } : null));

const cloud = signal(null);
effect(() => {
  const src = found.value?.answer?.cloud;
  if (src) Object.assign(new Image(), { src, onload: ({ target }) => (cloud.value = target) });
});

function ring(g, s, radius, turn) {
  const angles = Array.from({ length: 65 }, (_, i) => (turn * i) / 64);
  return [angles.map((a) => g + radius * Math.cos(a)), angles.map((a) => s + radius * Math.sin(a))];
}

let plot = null;
paint("phasor", (canvas) => {
  plot = null;
  if (!found.value?.answer) return;
  const { g, s, period_ns: period, cloud: src } = found.value.answer;
  plot = new Plot(canvas, { x: g, y: s, xLabel: "g", yLabel: "s" });
  const [left, top] = [plot.x(g[0]), plot.y(s[1])];
  if (cloud.value?.src === src) plot.pen.drawImage(cloud.value, left, top, plot.x(g[1]) - left, plot.y(s[0]) - top);
  plot.line(...ring(0.5, 0, 0.5, Math.PI), "#97a3b3", 1);
  for (const lifetime of [0.5, 1, 2, 4, 8]) {
    const phase = (2 * Math.PI * lifetime) / period;
    const [x, y] = [1 / (1 + phase ** 2), phase / (1 + phase ** 2)];
    plot.dots([x], [y], "#e3e8ef", 2);
    plot.pen.fillText(lifetime === 2 ? "2 ns" : lifetime, plot.x(0.5 + 1.13 * (x - 0.5)), plot.y(1.13 * y));
  }
  if (view.circle.value) plot.line(...ring(...view.circle.value, 2 * Math.PI), "#58b4ff");
});

const veil = () => view.circle.value && found.value?.answer?.veil;
showIf("phasor-pane", () => pane.value === "phasor");
showIf("phasor-frame", () => pane.value === "phasor");
labelFrame("phasor-frame", () => found.value?.frame);
showIf("veil", () => onGrid.value && veil());
effect(() => void (veil() && ($("veil").src = veil())));

fill("phasor-text", () => {
  const { answer, error, detail } = found.value ?? {};
  if (!answer) return error ?? (possible() ? "Working out the phasors…" : "This frame has no phasors.");
  if (!veil()) return "Drag a circle to light up its pixels.";
  return `${percent(answer.share)} of the light, around g ${fixed(detail.circle[0])}, s ${fixed(detail.circle[1])}. Click to clear.`;
});

$("phasor-tab").onclick = () => requestAnimationFrame(() => $("phasor-pane").scrollIntoView({ block: "nearest" }));

$("phasor").addEventListener("pointerdown", (event) => {
  if (!plot) return;
  const axes = plot;
  const [g, s] = axes.at(event);
  const resize = (now) => {
    const [x, y] = axes.at(now);
    view.circle.value = [g, s, Math.hypot(x - g, y - s)];
  };
  drag(event, resize, (_, moved) => moved || (view.circle.value = null));
});
