// The header: which run this is, and how the rig is doing.

import { ask } from "./api.js";
import { $, element, fixed, percent, say } from "./dom.js";
import { on, paced, state } from "./state.js";

const STATES = { recording: "Recording", paused: "Paused", processing: "Processing", closed: "Finished" };
let load = {};
let loadOf = null;
let recent = []; // [time in ms, frames stored, pictures shown]
let shown = 0;

const grade = (value, amber, red) => (value >= red ? "red" : value >= amber ? "amber" : "");

function rates(run) {
  recent = [...recent.filter(([time]) => time > performance.now() - 4000), [performance.now(), run.stored, shown]];
  const [seconds, stored, pictures] = recent.at(-1).map((value, i) => (value - recent[0][i]) / (i ? 1 : 1000));
  if (run.state !== "recording" || seconds < 1) return [run.recording_s ? run.stored / run.recording_s : null, null];
  return [stored / seconds, pictures / seconds];
}

/** Each as [name, text, colour, explanation]. */
function figures() {
  const { daemon, run } = state;
  const live = daemon?.run?.path === run?.key ? daemon?.run : null;
  const [rate, display] = live ? rates(live) : [];
  const dropped = live?.dropped ?? run?.dropped;
  return [
    run && ["Frames", `${live?.stored ?? run.frames}${live?.planned ? ` / ${live.planned}` : ""}`],
    live && ["Rate", `${fixed(rate, 1)} /s`, "", display == null ? "" : `The page shows ${fixed(display, 1)} a second`],
    live && ["Backlog", live.backlog, grade(live.backlog, 30, Infinity), "Frames that wait for a worker"],
    run && ["Dropped", dropped, grade(dropped, 1, 1)],
    live?.failed && ["Failed", live.failed, "red"],
    daemon && ["Workers", daemon.workers, daemon.workers ? "" : "red"],
    daemon && ["Disk left", `${fixed(daemon.free_gb, 0)} GB`, grade(-daemon.free_gb, -20, -5)],
    "photons" in load && ["Photons", fixed(load.photons, 0), grade(-load.photons, -30, -5), "Median counts in a SPAD pixel"],
    "saturated" in load && ["Saturated", percent(load.saturated), grade(load.saturated, 1e-4, 0.01), "Of the camera's pixels"],
    "pile_up" in load && ["Pile-up", percent(load.pile_up), grade(load.pile_up, 0.3, 0.6), "Readouts with a photon, in bright SPAD pixels"],
  ].filter(Boolean);
}

function badge() {
  const live = state.daemon?.run;
  if (!state.run) return "";
  if (live?.path !== state.run.key) return state.run.results ? `Results ${state.run.results}` : "Raw data only";
  if (live.preview) return live.state === "recording" ? "Preview: not kept" : "Preview stopped";
  return STATES[live.state];
}

function show() {
  const { run, daemon } = state;
  const name = !run ? "" : daemon?.run?.preview && daemon.run.path === run.key ? "Preview" : run.name;
  say($("run-name"), name);
  $("run-name").title = run?.key ?? "";
  document.title = name ? `${name} · flimfuse` : "flimfuse";
  $("simulated").hidden = !(run ?? daemon)?.simulated;
  say($("run-state"), badge());
  $("run-state").classList.toggle("red", badge() === "Recording");
  $("health").replaceChildren(...figures().map(([label, text, className = "", title = ""]) =>
    element("div", { title }, element("dt", {}, label), element("dd", { className }, text))));
}

const measureLoad = paced(async () => {
  if (!state.facts || state.facts.frame === loadOf) return;
  loadOf = state.facts.frame;
  load = await ask("load", { frame: loadOf }).catch(() => load);
}, 80);

on("status", show);
on("picture", () => {
  shown++;
  measureLoad();
});
on("run", () => ([load, loadOf, recent] = [{}, null, []]));
