// The choice of picture, and the wipe between the real samples and the upsampled image.

import { $, drag, element, tabs } from "./dom.js";
import { stage } from "./picture.js";
import { emit, on, state } from "./state.js";

let offered = "";
let wipeShare = 0.5;

const pick = tabs($("layers"), (layer) => {
  state.look.layer = layer;
  emit("look");
});

function choices({ results, maps, has_photons, has_camera }) {
  const lifetime = "lifetime" in maps;
  const fixed = ["intensity", "lifetime", "lifetime_std"];
  const others = Object.keys(maps).filter((name) => !fixed.includes(name) && !(lifetime && name.endsWith("_std")));
  return [
    lifetime && ["lifetime", "Lifetime"],
    lifetime && ["wipe", "Samples", "Wipe between the real SPAD samples and the upsampled image"],
    lifetime && ["lifetime_std", "Error", "The lifetime's standard error"],
    results && ["intensity", "Intensity"],
    ...others.map((name) => [name, name.replaceAll("_", " ")]),
    results && has_photons && has_camera && ["overlay", "Overlay", "Check the registration"],
    has_camera && ["camera", "Camera", "The raw camera frame"],
    has_photons && ["spad", "SPAD", "The raw photon counts"],
  ].filter(Boolean);
}

function placeWipe() {
  const x = wipeShare * stage.frame.clientWidth;
  $("wipe").style.left = `${x}px`;
  $("samples").style.clipPath = `inset(0 ${Math.max(0, stage.shape[1] - (x - stage.left) / stage.zoom)}px 0 0)`;
}

on("status", () => {
  const layers = state.run ? choices(state.run) : [];
  if (String(layers) === offered) return;
  offered = String(layers);
  $("layers").replaceChildren(...layers.map(([value, text, title = ""]) => element("button", { value, title }, text)));
  if (layers.length) pick(layers[0][0]);
});

stage.addEventListener("view", placeWipe);
$("wipe").addEventListener("pointerdown", (event) => {
  event.stopPropagation();
  drag(event, ({ clientX }) => {
    const box = stage.frame.getBoundingClientRect();
    wipeShare = Math.min(Math.max((clientX - box.left) / box.width, 0.01), 0.99);
    placeWipe();
  });
});
