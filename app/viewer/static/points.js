// Registering the detectors by picking the same features in both raw pictures.

import { ask, askPicture } from "./api.js";
import { $, shape, toast } from "./dom.js";
import { showBitmap, Stage } from "./stage.js";
import { state } from "./state.js";

const sides = { camera: new Stage($("camera-stage")), spad: new Stage($("spad-stage")) };
let picks = []; // [side, place], in the order of the clicks
let stretch = [1, 1]; // of the SPAD array's picture

const placesOn = (side) => picks.filter(([name]) => name === side).map(([, place]) => place);

function draw() {
  for (const [side, stage] of Object.entries(sides)) {
    stage.world.querySelector("svg").replaceChildren(...placesOn(side).flatMap(([y, x], i) => [
      shape("circle", { cx: x, cy: y, r: 5 / stage.zoom, stroke: "#f2b84b" }),
      shape("text", { x, y, dx: "0.6em", dy: "-0.4em", fill: "#f2b84b" }, i + 1),
    ]));
  }
}

function changed() {
  const [camera, spad] = [placesOn("camera").length, placesOn("spad").length];
  $("points-text").textContent = `${camera} on the camera, ${spad} on the SPAD array`;
  $("points-save").disabled = camera !== spad || camera < 4;
  $("points-undo").disabled = !picks.length;
  draw();
}

for (const [side, stage] of Object.entries(sides)) {
  stage.addEventListener("view", draw);
  stage.addEventListener("pick", ({ detail: place }) => {
    if (stage.holds(place)) picks.push([side, place]);
    changed();
  });
}

$("register").onclick = async () => {
  const { frame } = state.facts;
  try {
    await Promise.all(Object.entries(sides).map(async ([layer, stage]) => {
      const { facts, bitmap } = await askPicture({ frame, look: { layer }, lossless: true });
      stretch = facts.stretch ?? stretch;
      stage.setShape(facts.shape);
      showBitmap(stage.world.querySelector("canvas"), bitmap);
    }));
  } catch (error) {
    return toast(error.message);
  }
  picks = [];
  changed();
  $("points").showModal();
};
$("points-undo").onclick = () => {
  picks.pop();
  changed();
};
$("points-save").onclick = async () => {
  const spad = placesOn("spad").map((place) => place.map((value, axis) => (value + 0.5) / stretch[axis] - 0.5));
  try {
    toast(await ask("register", { camera: placesOn("camera"), spad }), 15);
    $("points").close();
  } catch (error) {
    $("points-text").textContent = error.message;
  }
};
$("points-close").onclick = () => $("points").close();
