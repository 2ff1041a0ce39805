// The scale bar, which follows the zoom.

import { $ } from "./dom.js";
import { stage } from "./picture.js";
import { roundStep } from "./plot.js";
import { on, state } from "./state.js";

let drawn = "";

function draw() {
  $("scale-bar").hidden = !state.facts;
  const raw = ["camera", "spad"].includes(state.facts?.layer);
  const micrometres = raw ? null : state.run?.pixel_um?.[1];
  const perDot = (micrometres ?? 1) / stage.zoom;
  const length = roundStep(70 * perDot);
  const text = `${+length.toPrecision(1)} ${micrometres ? "µm" : "pixels"}`;
  if (text + perDot === drawn) return;
  drawn = text + perDot;
  $("scale-bar").firstChild.textContent = text;
  $("scale-bar").lastChild.style.width = `${length / perDot}px`;
}

stage.addEventListener("view", draw);
on("picture run", draw);
