// Starts the page's parts, and keeps asking how the run and the daemon are doing.

import { ask } from "./api.js";
import { $, say } from "./dom.js";
import { keepPicture } from "./picture.js";
import { cameraOnly, emit, on, paced, state } from "./state.js";
import "./driving.js";
import "./exporting.js";
import "./health.js";
import "./histogram.js";
import "./layers.js";
import "./phasor.js";
import "./points.js";
import "./region_figures.js";
import "./scale_bar.js";
import "./sliders.js";

const POLL_MS = 500;

const refresh = paced(async () => {
  const away = (error) => ({ connected: state.connected, daemon: null, run: state.run, problem: error.message });
  const { connected, daemon, run, problem } = await ask("state").catch(away);
  const another = run?.key !== state.run?.key;
  Object.assign(state, { connected, daemon, run });
  if (another) {
    Object.assign(state, { facts: null, place: null, playing: false, streaming: false });
    emit("run");
  }
  const idle = daemon?.workers === 0 && "No worker is connected, so frames get no results. Start one with: flimfuse worker";
  const withheld = run?.withheld && `Raw data only. ${run.withheld}`;
  say($("problem"), problem || daemon?.run?.error || withheld || daemon?.run?.problem || idle);
  say($("caveat"), run?.caveat);
  document.body.classList.toggle("camera-only", cameraOnly());
  emit("status");
}, 0);

on("ordered", refresh);
keepPicture();
refresh();
setInterval(() => document.hidden || refresh(), POLL_MS);
