// The colour map, its limits, and the colour bar.

import { ask } from "./api.js";
import { $, element, press, toast } from "./dom.js";
import { roundNumbers } from "./plot.js";
import { emit, on, state } from "./state.js";

const tables = await ask("colours");
const chosen = new Map(); // by layer: { low, high, auto }
let drawn = "";

const layer = () => (state.look.layer === "wipe" ? "lifetime" : state.look.layer);

export function limits(name = layer()) {
  const { low, high } = chosen.get(name) ?? {};
  return { low, high };
}

/** The colour map's stops, from low to high, as CSS colours. */
export const stops = () => tables[state.look.colours].map((rgb) => `rgb(${rgb})`);

/** Automatic limits hold still until the image has clearly left them, so that colours compare between frames. */
function settle({ layer: name, limits: used, usual }) {
  const now = chosen.get(name);
  if (!now) return chosen.set(name, { low: used[0], high: used[1], auto: true });
  const shift = Math.max(Math.abs(usual[0] - now.low), Math.abs(usual[1] - now.high));
  if (!now.auto || state.place || shift < 0.3 * (now.high - now.low)) return;
  chosen.set(name, { low: usual[0], high: usual[1], auto: true });
  emit("look");
}

function draw() {
  const facts = state.facts;
  $("colour-bar").classList.toggle("unused", !facts?.limits);
  for (const id of ["low", "high", "auto"]) $(id).disabled = !facts?.limits;
  if (!facts?.limits) return;
  if (!facts.note) settle(facts);
  const [low, high] = facts.limits;
  const auto = chosen.get(facts.layer)?.auto ?? true;
  const wanted = String([low, high, auto, facts.layer, state.look.colours]);
  if (wanted === drawn) return;
  drawn = wanted;
  $("unit").textContent = state.run.maps[facts.layer] || "\u00a0";
  $("gradient").style.background = `linear-gradient(to top, ${stops()})`;
  $("ticks").replaceChildren(...roundNumbers(low, high, 7).map(([value, text]) => {
    const tick = element("li", {}, text);
    tick.style.bottom = `${(100 * (value - low)) / (high - low)}%`;
    return tick;
  }));
  $("low").value = +low.toPrecision(3);
  $("high").value = +high.toPrecision(3);
  press($("auto"), auto);
}

$("low").onchange = $("high").onchange = () => {
  const [low, high] = [$("low").valueAsNumber, $("high").valueAsNumber];
  if (!(low < high)) return toast("The colour bar's lower end must be below its upper end.");
  chosen.set(layer(), { low, high, auto: false });
  emit("look");
};
$("auto").onclick = () => {
  chosen.delete(layer());
  emit("look");
};
$("colours").append(...Object.keys(tables).map((name) => element("option", {}, name)));
$("colours").onchange = $("weighted").onchange = () => {
  Object.assign(state.look, { colours: $("colours").value, weighted: $("weighted").checked });
  emit("look");
};
on("picture run", draw);
on("run", () => chosen.forEach(({ auto }, name) => auto && chosen.delete(name)));
