// The settings and the plan, as the user has typed them, and as the daemon takes them.

import { ask } from "./api.js";
import { $, fill, html, say, showIf, toast } from "./dom.js";
import { controls } from "./microscope.js";
import { busy, inPageWords, labelOf } from "./orders.js";
import { amend, derived, effect, remembered } from "./signals.js";
import { daemon } from "./state.js";

/** The ids of the fields that a preview follows, with their names in a plan. */
export const OF_PREVIEW = { fps: "fps", exposure: "exposure_ms", preset: "preset", "double-scan": "double_scan", sum: "sum" };
const fields = [...document.querySelectorAll(".setting")];
const kind = (field) => (field.type === "checkbox" ? "checked" : "value");

const typed = remembered("typed", {}); // by id
const channels = remembered("channels", {}); // by name: { taken, exposure, cameraOnly }
const file = remembered("plan-file", null); // { name, sequence }

for (const field of fields) {
  effect(() => {
    const value = typed.value[field.id] ?? (field.type === "checkbox" ? field.defaultChecked : "");
    if (field[kind(field)] !== value) field[kind(field)] = value;
  });
  field.addEventListener("input", () => amend(typed, { [field.id]: field[kind(field)] }));
}

// While a preview runs, the fields say what it uses, whoever started it. So Record takes what is seen.
const previewed = derived(() => (daemon.value?.run?.state === "recording" && daemon.value.plan) || null);
effect(() => {
  if (busy.value || !previewed.value) return;
  const shown = Object.entries(OF_PREVIEW).filter(([id]) => $(id) !== document.activeElement || $(id).type !== "number");
  const text = (id, value) => (id === "double-scan" ? value : String((id === "sum" && value === 1 ? null : value) ?? ""));
  amend(typed, Object.fromEntries(shown.map(([id, key]) => [id, text(id, previewed.value[key])])));
});

const number = (id) => ($(id).value === "" ? null : $(id).valueAsNumber);
const taken = () => (controls.value?.channels ?? []).filter((name) => channels.value[name]?.taken);

function sequence() {
  const [loops, interval, range, step, rows, columns] = ["loops", "interval", "z-range", "z-step", "rows", "columns"].map(number);
  const lacking = [[interval, loops, "loops"], [range, step, "z-step"], [step, range, "z-range"]].find(([a, b]) => a !== null && b === null);
  if (lacking) throw new Error(`${labelOf($(lacking[2]))} is empty.`);
  const parts = {
    ...file.value?.sequence,
    ...(loops !== null && { time_plan: { loops, interval: interval ?? 0 } }),
    ...(range !== null && { z_plan: { range, step } }),
    ...((rows ?? columns) !== null && { grid_plan: { rows: rows ?? 1, columns: columns ?? 1, overlap: 10 } }),
  };
  return Object.keys(parts).length ? parts : null;
}

/** Throws if a field holds what it cannot. */
export function plan(preview) {
  const wrong = [...document.querySelectorAll("#setup .setting, #channels input")]
    .find((field) => !field.validity.valid && (!preview || field.id in OF_PREVIEW));
  if (wrong) throw new Error(`${labelOf(wrong)}: ${wrong.validationMessage}`);
  const shot = { sum: number("sum") ?? 1, double_scan: $("double-scan").checked };
  const settings = { fps: number("fps"), exposure_ms: number("exposure"), preset: $("preset").value || null, ...shot, preview };
  if (preview) return settings;
  return {
    ...settings,
    frames: number("frames"),
    sequence: sequence(),
    channels: taken().map((config) => ({ config, ...(channels.value[config].exposure && { exposure: +channels.value[config].exposure }) })),
    camera_only: taken().filter((name) => channels.value[name].cameraOnly),
    marked: $("marked").checked && Boolean(controls.value?.positions.length),
    autofocus: $("autofocus").value || null,
  };
}

say("plan-text", () => {
  typed.value; // the fields are read from the page
  let now;
  try {
    now = plan(false);
  } catch (error) {
    return error.message;
  }
  const { time_plan: time, z_plan: z, grid_plan: grid } = now.sequence ?? {};
  const count = (n, what) => n > 1 && `${n} ${what}`;
  const steps = [count(time?.loops, "time points"), now.marked && count(controls.value.positions.length, "positions"),
    count(grid?.rows * grid?.columns, "tiles"), z && "a z-stack", count(now.channels.length, "channels"), file.value?.name].filter(Boolean);
  const frames = count(now.frames, "frames") || "1 frame";
  if (now.frames === null && !(now.sequence || now.marked || now.channels.length)) return "Record goes on until Stop.";
  return `Record takes ${[...steps, frames].join(" × ")}.`;
});

fill("channels", () => controls.value?.channels.map((name) => {
  const [own, always] = [channels.value[name] ?? {}, controls.value.camera_only.includes(name)];
  const set = (part, property) => ({ target }) => amend(channels, { [name]: { ...own, [part]: target[property] } });
  return html`<div class="bar" data-channel=${name}>
    <label class="wide" title=${name}><input type="checkbox" .checked=${Boolean(own.taken)} @change=${set("taken", "checked")}><span>${name}</span></label>
    <input type="number" min="0" step="any" placeholder="ms" aria-label="Exposure of ${name}" data-label="Exposure of ${name}"
      title="Its own exposure, in ms" .value=${own.exposure ?? ""} @change=${set("exposure", "value")}>
    <label title="The camera alone, as for a marker or brightfield"><input type="checkbox"
      ?disabled=${always} .checked=${always || Boolean(own.cameraOnly)} @change=${set("cameraOnly", "checked")}>camera</label></div>`;
}));

effect(() => void ($("fps").placeholder = controls.value?.fps ?? "rig's"));

fill("autofocus", () => ["", ...(controls.value?.autofocus ?? [])].map((name) =>
  html`<option value=${name} .selected=${name === (typed.value.autofocus ?? "")}>${name || "off"}</option>`));
showIf("autofocus-field", () => controls.value?.autofocus.length);

fill("load-plan", () => (file.value ? `× ${file.value.name}` : "From a file…"));
$("load-plan").onclick = () => (file.value ? (file.value = null) : $("plan-file").click());
$("plan-file").onchange = async ({ target }) => {
  const [chosen] = target.files;
  try {
    file.value = { name: chosen.name, sequence: await ask("plan-file", { name: chosen.name, text: await chosen.text() }) };
  } catch (error) {
    toast(inPageWords(error.message), 12);
  }
  target.value = "";
};
