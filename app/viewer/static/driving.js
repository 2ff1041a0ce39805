// Starting and stopping the rig.

import { ask } from "./api.js";
import { $, press, toast } from "./dom.js";
import { emit, on, state } from "./state.js";

let waiting = false;

const number = (id) => ($(id).value === "" ? null : $(id).valueAsNumber);
const underWay = () => ["recording", "paused"].includes(state.daemon?.run?.state);
const previewing = () => underWay() && state.daemon.run.preview;

async function order(body) {
  waiting = true;
  show();
  await ask("order", body).catch((error) => toast(error.message, 12));
  waiting = false;
  emit("ordered");
}

function acquire(preview) {
  const plan = {
    frames: preview ? null : number("frames"),
    fps: number("fps"),
    exposure_ms: number("exposure"),
    preset: $("preset").value || null,
    double_scan: $("double-scan").checked,
    preview,
  };
  return order({ action: "acquire", plan, name: preview ? null : $("name").value.trim() });
}

function show() {
  const run = state.daemon?.run;
  const away = waiting || !state.daemon;
  const recording = underWay() && !run.preview;
  $("driving").hidden = !state.connected;
  $("preview").disabled = $("record").disabled = away || recording;
  $("pause").disabled = away || !underWay();
  $("stop").disabled = away || !(underWay() || run?.state === "processing");
  $("stop").title = run?.state === "processing" ? "Leave the backlog to flimfuse process" : "";
  $("pause").textContent = run?.state === "paused" ? "Resume" : "Pause";
  $("register").disabled = !state.facts || !state.run.has_photons;
  press($("preview"), previewing());
}

$("driving").onsubmit = (event) => {
  event.preventDefault();
  acquire(false);
};
// Enter in a field applies it to a preview, and must never start a recording.
$("driving").onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  event.target.blur();
};
$("preview").onclick = () => (previewing() ? order({ action: "stop" }) : $("driving").reportValidity() && acquire(true));
$("pause").onclick = () => order({ action: state.daemon.run.state === "paused" ? "resume" : "pause" });
$("stop").onclick = () => order({ action: "stop" });
for (const id of ["fps", "exposure", "preset", "double-scan"]) $(id).onchange = () => previewing() && acquire(true);
on("status", show);
