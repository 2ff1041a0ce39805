// The picture on its stage, with its frame's label, its tabs, the wipe and the scale bar.

import { $, drag, fill, html, say, showIf } from "./dom.js";
import { duration, fixed } from "./numbers.js";
import { roundStep } from "./plot.js";
import { derived, effect, remembered } from "./signals.js";
import { showBitmap, Stage } from "./stage.js";
import { daemon, facts, isRaw, picture, run, status, tab, view } from "./state.js";

export const stage = new Stage($("stage"), derived(() => picture.value?.facts.shape ?? [1, 1]), remembered("pose", null));
$("fit").onclick = $("stage").ondblclick = () => stage.fit();

effect(() => {
  const [{ frame, layer } = {}, { bitmap, samples } = {}] = facts.value ? [facts.value, picture.value] : [];
  if (bitmap) showBitmap($("image"), bitmap);
  if (samples) showBitmap($("samples"), samples);
  for (const id of ["samples", "wipe"]) $(id).hidden = !samples;
  stage.world.hidden = !bitmap;
  Object.assign($("stage").dataset, { frame: frame ?? "", layer: layer ?? "" });
});

fill("layers", () => run.value?.tabs.map(({ layer, label, hint }) => html`
  <button value=${layer} title=${hint} aria-pressed=${layer === tab.value.layer} @click=${() => (view.layer.value = layer)}
  >${label}</button>`));

say("frame", () => {
  const { frame, time_s: time, where } = facts.value ?? {};
  if (frame == null) return "";
  const [at, text] = run.value.marks.findLast(([at]) => at <= time) ?? [];
  const since = text && `${duration(time - at)} after “${text}”`;
  return [`Frame ${frame}`, run.value.sizes.time > 1 && duration(time), where, since].filter(Boolean).join(" · ");
});

say("caption", () => {
  const { layer, note, quality, exposures } = facts.value ?? {};
  if (note || !layer) return note;
  const which = exposures > 1 ? `: exposure ${Math.min(view.exposure.value + 1, exposures)} of ${exposures}` : "";
  if (layer === "camera") return `Raw camera frame${which}`;
  if (layer === "spad") return `Raw SPAD photon counts${which}`;
  if (layer === "pooled") return `Frames pooled in each part of the picture: ${fixed(quality.pooled_frames ?? 1, 1)} on average`;
  if (layer === "overlay") {
    const drift = Math.hypot(quality.drift_y_pitch ?? 0, quality.drift_x_pitch ?? 0);
    const found = quality.drift_matched === 0 ? "Drift unknown" : `Drift taken out: ${fixed(drift)} pitches`;
    return `Camera in magenta, SPAD array in green. ${found}`;
  }
  if (!picture.value.samples || quality.held_out_error == null) return "";
  return `Held-out error ${fixed(quality.held_out_error)} ns; by interpolation ${fixed(quality.interpolation_error)} ns`;
});

say("empty", () => {
  if (facts.value) return facts.value.problem;
  if (status.value.first || run.value?.frames) return "Loading…";
  return run.value ? "No frames yet." : daemon.value ? "Press Preview to focus, or Record." : "No run to show.";
});

effect(() => {
  const [x, { left, zoom }] = [view.wipe.value * stage.size.value[0], stage.pose.value];
  $("wipe").style.left = `${x}px`;
  $("samples").style.clipPath = `inset(0 ${Math.max(0, stage.shape.value[1] - (x - left) / zoom)}px 0 0)`;
});
$("wipe").addEventListener("pointerdown", (event) => {
  event.stopPropagation();
  drag(event, ({ clientX }) => {
    const box = stage.frame.getBoundingClientRect();
    view.wipe.value = Math.min(Math.max((clientX - box.left) / box.width, 0.01), 0.99);
  });
});

showIf("scale-bar", () => facts.value?.layer);
fill("scale-bar", () => {
  const pixelUm = isRaw(facts.value?.layer) ? null : run.value?.pixel_um?.[1];
  const perDot = (pixelUm ?? 1) / stage.zoom;
  const length = roundStep(70 * perDot);
  return html`<span>${+length.toPrecision(1)} ${pixelUm ? "µm" : "pixels"}</span><i .style=${`width: ${length / perDot}px`}></i>`;
});
