// The phasor plot. A circle dragged on it lights up the pixels whose phasors it holds.

import { ask, Stale } from "./api.js";
import { $, drag, element, fixed, percent, tabs } from "./dom.js";
import { onGrid } from "./picture.js";
import { clear, Plot } from "./plot.js";
import { on, paced, state } from "./state.js";

let found = null;
let cloud = null;
let plot = null;
let circle = null; // [g, s, radius]

function ring(g, s, radius, turn) {
  const angles = Array.from({ length: 65 }, (_, i) => (turn * i) / 64);
  return [angles.map((a) => g + radius * Math.cos(a)), angles.map((a) => s + radius * Math.sin(a))];
}

function draw() {
  if (!found) return clear($("phasor"));
  const { g, s, period_ns: period } = found;
  plot = new Plot($("phasor"), { x: g, y: s, xLabel: "g", yLabel: "s" });
  plot.pen.drawImage(cloud, plot.x(g[0]), plot.y(s[1]), plot.x(g[1]) - plot.x(g[0]), plot.y(s[0]) - plot.y(s[1]));
  plot.line(...ring(0.5, 0, 0.5, Math.PI), "#97a3b3", 1);
  for (const lifetime of [0.5, 1, 2, 4, 8]) {
    const phase = (2 * Math.PI * lifetime) / period;
    const [x, y] = [1 / (1 + phase ** 2), phase / (1 + phase ** 2)];
    plot.dots([x], [y], "#e3e8ef", 2);
    plot.pen.fillText(lifetime === 2 ? "2 ns" : lifetime, plot.x(0.5 + 1.13 * (x - 0.5)), plot.y(1.13 * y));
  }
  if (circle) plot.line(...ring(...circle, 2 * Math.PI), "#58b4ff");
}

const update = paced(async () => {
  $("veil").hidden ||= $("phasor-pane").hidden || !circle || !onGrid();
  if ($("phasor-pane").hidden || !onGrid()) return;
  if (!found) $("phasor-text").textContent = "Working out the phasors…";
  try {
    const answer = await ask("phasor", { frame: state.facts.frame, circle });
    const image = element("img", { src: answer.cloud });
    await image.decode();
    [found, cloud] = [answer, image];
    if (found.veil) $("veil").src = found.veil;
    $("veil").hidden = !found.veil || $("phasor-pane").hidden;
    $("phasor-text").textContent = found.veil && circle
      ? `${percent(found.share)} of the light, around g ${fixed(circle[0])}, s ${fixed(circle[1])}. Click to clear.`
      : "Drag a circle to light up its pixels.";
  } catch (error) {
    found = null;
    if (!(error instanceof Stale)) $("phasor-text").textContent = error.message;
  }
  draw();
}, 10);

$("phasor").addEventListener("pointerdown", (event) => {
  if (!found) return;
  const [g, s] = plot.at(event);
  const resize = (now) => {
    const [x, y] = plot.at(now);
    circle = [g, s, Math.hypot(x - g, y - s)];
    draw();
    update();
  };
  drag(event, resize, (_, moved) => {
    if (!moved) circle = null;
    update();
  });
});
tabs($("spread"), (pane) => {
  $("histogram").hidden = pane !== "histogram";
  $("phasor-pane").hidden = pane !== "phasor";
  update();
});
on("picture", update);
on("run", () => {
  found = null;
  $("veil").hidden = true;
  draw();
});
new ResizeObserver(draw).observe($("phasor"));
