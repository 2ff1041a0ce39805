// Moving through time, z, positions, channels and a raw frame's exposures.

import { $, enableIf, fill, html, pressIf, showIf, typing } from "./dom.js";
import { micrometres } from "./numbers.js";
import { amend, batch, computed, derived, effect } from "./signals.js";
import { facts, go, playing, run, view } from "./state.js";

const PLAYING_FRAME_MS = 50;
const sizes = derived(() => run.value?.sizes ?? { position: 0, z: 0, time: 0, channel: 0 });
const at = (axis) => view.place.value[axis] ?? facts.value?.place[axis] ?? 0;

function slider(id, size, value, text, moved) {
  effect(() => void Object.assign($(id), { max: Math.max(size() - 1, value()), value: value(), disabled: size() < 2 }));
  fill(`${id}-text`, text);
  $(id).oninput = () => moved($(id).valueAsNumber);
}

function hold(time) {
  batch(() => {
    playing.value = false;
    go({ time });
  });
}

const ofSize = (index, size) => `${index + 1} / ${Math.max(size, index + 1)}`;
slider("time", () => sizes.value.time, () => at("time"), () => (sizes.value.time ? ofSize(at("time"), sizes.value.time) : ""), hold);

const depthUm = computed(() => (facts.value?.place.z === at("z") ? facts.value.stage_um?.[2] : null));
slider("z", () => sizes.value.z, () => at("z"), () => (depthUm.value == null ? at("z") : micrometres(depthUm.value)), (z) => go({ z }));
showIf("z-field", () => sizes.value.z > 1);

const exposures = computed(() => facts.value?.exposures ?? 1);
const exposure = () => Math.min(view.exposure.value, exposures.value - 1);
slider("shot", () => exposures.value, exposure, () => ofSize(exposure(), exposures.value), (n) => (view.exposure.value = n));
showIf("shot-field", () => exposures.value > 1);

const options = (names, chosen) => names.map((name, n) => html`<option value=${n} .selected=${n === chosen}>${name}</option>`);
fill("position", () => {
  const { writing, positions = [] } = run.value ?? {};
  const following = Boolean(writing) && view.place.value.position === null;
  return html`<option value="" ?hidden=${!writing} .selected=${following}>Follow the stage</option>
    ${options(positions, following ? null : at("position"))}`;
});
$("position").onchange = ({ target: { value } }) =>
  (value ? go({ position: +value }) : amend(view.place, { position: null, z: null, time: null }));
showIf("position-field", () => sizes.value.position > 1);

fill("channel", () => options(run.value?.channels ?? [], at("channel")));
$("channel").onchange = ({ target }) => amend(view.place, { channel: +target.value });
showIf("channel-field", () => sizes.value.channel > 1);

enableIf("play", () => sizes.value.time > 1);
fill("play", () => (playing.value ? "Hold" : "Play"));
$("play").onclick = () => (playing.value = !playing.value);
const pictured = computed(() => facts.value && `${facts.value.stamp} ${facts.value.place.time}`);
effect(() => {
  if (!playing.value || !pictured.value) return;
  const timer = setTimeout(() => go({ time: (at("time") + 1) % sizes.value.time }), PLAYING_FRAME_MS);
  return () => clearTimeout(timer);
});

pressIf("follow", () => view.place.value.time === null);
$("follow").onclick = () => {
  playing.value = false;
  if (view.place.value.time === null) return go({ time: at("time") });
  amend(view.place, { time: null });
};

addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -1, PageDown: 1 }[event.key];
  if (!step || !facts.value || typing(event) || event.defaultPrevented || event.altKey) return;
  event.preventDefault();
  hold(Math.min(Math.max(at("time") + step, 0), sizes.value.time - 1));
});
