// Moving through time, z and stage positions.

import { $, fixed, press } from "./dom.js";
import { emit, on, state } from "./state.js";

const AXES = ["position", "z", "time"];
const PLAYING_FRAME_MS = 100;
let nextFrame;

function go(changes) {
  if (!state.facts) return;
  state.place = { ...(state.place ?? state.facts.place), ...changes };
  emit("look");
  show();
}

function play(playing) {
  state.playing = state.streaming = playing;
  clearTimeout(nextFrame);
  if (playing) advance();
  show();
}

function advance() {
  if (state.playing) go({ time: (state.facts.place.time + 1) % state.run.sizes.time });
}

function show() {
  const { run, facts } = state;
  const place = state.place ?? facts?.place;
  for (const axis of AXES) {
    const size = run?.sizes[axis] ?? 0;
    const slider = Object.assign($(axis), { max: Math.max(size - 1, 0), disabled: size < 2 });
    slider.parentElement.hidden = axis !== "time" && size < 2;
    slider.value = place?.[axis] ?? 0;
    const text = place ? `${place[axis] + 1} / ${Math.max(size, place[axis] + 1)}` : "";
    slider.nextElementSibling.value = axis === "time" && facts ? `${text} · ${fixed(facts.time_s)} s` : text;
  }
  $("play").disabled = !facts || run.sizes.time < 2;
  $("play").textContent = state.playing ? "Hold" : "Play";
  press($("follow"), !state.place);
}

for (const axis of AXES) {
  $(axis).oninput = () => {
    const value = $(axis).valueAsNumber;
    if (axis === "time") state.playing = false;
    go({ [axis]: value });
  };
}
$("play").onclick = () => play(!state.playing);
$("follow").onclick = () => {
  state.playing = false;
  if (!state.place) return go({});
  state.place = null;
  emit("look");
  show();
};
addEventListener("keydown", ({ key, target }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (!step || !state.facts || target.matches("input, select")) return;
  go({ time: Math.min(Math.max($("time").valueAsNumber + step, 0), state.run.sizes.time - 1) });
});
on("picture", () => {
  clearTimeout(nextFrame);
  if (state.playing) nextFrame = setTimeout(advance, PLAYING_FRAME_MS / 2);
});
on("status", show);
on("picture", () => (state.streaming && !state.place) || show()); // a live stream repaints only its picture
