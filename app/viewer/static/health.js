// The header: which run this is, how it stands, and how the rig is doing.

import { answered } from "./answers.js";
import { $, fill, html, say, showIf } from "./dom.js";
import { fixed, percent } from "./numbers.js";
import { regionTrouble } from "./regions.js";
import { computed, effect } from "./signals.js";
import { daemon, facts, live, run, status, underWay } from "./state.js";

const { ofFrame: load } = answered("load", () => facts.value?.layer && { of: { ...facts.value, series: null } });

const grade = (value, amber, red) => (value >= red ? "red" : value >= amber ? "amber" : "");

/** Each as [name, text, colour, explanation]. */
function figures() {
  const [stored, rig, now, { frame, answer = {} }] = [run.value, daemon.value, live.value, load.value ?? {}];
  const { photons, saturated, pile_up: pileUp } = answer;
  return [
    stored && ["Frames", `${stored.frames}${now?.planned ? ` / ${now.planned}` : ""}`],
    now && ["Rate", `${fixed(stored.rate, stored.rate < 1 ? 2 : 1)} /s`, "", "Of the latest frames, without pauses"],
    now && ["Backlog", now.backlog, grade(now.backlog, 30, Infinity), "Frames that wait for a worker"],
    stored && ["Dropped", stored.dropped ?? "unknown", grade(stored.dropped ?? 1, 1, 1)],
    now?.failed && ["Failed", now.failed, "red"],
    rig && ["Workers", rig.workers, rig.workers ? "" : "red"],
    rig && ["Disk left", `${fixed(rig.free_gb, 0)} GB`, grade(-rig.free_gb, -20, -5)],
    (photons ?? saturated) != null && ["In frame", frame, "of-frame"],
    photons != null && ["Photons", fixed(photons, 0), grade(-photons, -30, -5), "Median counts in a SPAD pixel"],
    saturated != null && ["Saturated", percent(saturated), grade(saturated, 1e-4, 0.01), "Of the camera's pixels"],
    pileUp != null && ["Pile-up", percent(pileUp), grade(pileUp, 0.3, 0.6), "Readouts with a photon, in bright SPAD pixels"],
  ].filter(Boolean);
}

fill("health", () => figures().map(([label, text, colour = "", title = ""]) =>
  html`<div title=${title} class=${colour}><dt>${label}</dt><dd>${text}</dd></div>`));

/** A state of `flimfuse runs`, as [text, colour]. */
export function stateBadge(state) {
  const colour = ["finished", "processing"].includes(state) ? "" : /paused|unprocessed|raw only/.test(state) ? "amber" : "red";
  return [state[0].toUpperCase() + state.slice(1), colour];
}

const badge = computed(() => {
  const [stored, now] = [run.value, live.value];
  if (status.value.lost) return ["No contact", "red"];
  if (!stored) return [];
  if (stored.preview) return [{ recording: "Preview: not kept", paused: "Preview paused" }[now?.state] ?? "Preview stopped", ""];
  if (underWay(now)) return stateBadge(now.state);
  return stateBadge(stored.writing && stored.state.endsWith("unprocessed") ? "processing" : stored.state);
});
say("run-state", () => badge.value[0]);
effect(() => void ($("run-state").className = `badge ${badge.value[1] ?? ""}`));

const name = computed(() => (run.value?.preview ? "Preview" : run.value?.name));
say("run-name", () => name.value);
effect(() => {
  $("run-name").title = [run.value?.key, run.value?.results && `Results ${run.value.results}`].filter(Boolean).join("\n");
  document.title = name.value ? `${name.value} · flimfuse` : "flimfuse";
});
showIf("simulated", () => (run.value ?? daemon.value)?.simulated);

const problems = computed(() => {
  const [{ trouble } = {}, { error, problem } = {}] = [run.value ?? undefined, live.value ?? undefined];
  const idle = daemon.value?.workers === 0 && "No worker is connected, so frames get no results. Start one with: flimfuse worker";
  const ofRig = error ?? problem;
  return [status.value.problem, trouble, !trouble?.includes(ofRig) && ofRig, idle, regionTrouble.value].filter(Boolean);
});
say("problem", () => problems.value.join("\n"));
say("caveat", () => run.value?.caveat);
