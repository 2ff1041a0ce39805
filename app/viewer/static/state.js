// The page's one state: what the viewer says, what the user has chosen, and the picture that answers both.

import { amend, computed, derived, remembered, signal } from "./signals.js";

/** The viewer's latest word on the daemon and the run. It is `lost` while the viewer does not answer. */
export const status = signal({ connected: false, daemon: null, run: null, problem: null, lost: false, first: true });

/** An axis that is null follows the newest frame. */
export const NEWEST = { position: null, z: null, time: null, channel: 0 };

/** The user's choices. `run` is null to follow the daemon, and `last` is the run that the others were made on. */
export const view = Object.fromEntries(Object.entries({
  run: null,
  last: {}, // { key, created }
  place: NEWEST,
  layer: "lifetime",
  exposure: 0,
  colours: "viridis",
  shading: true,
  ranges: {}, // by "channel/layer": { low, high, auto }
  samples: 9,
  pane: "histogram",
  circle: null, // on the phasor plot: [g, s, radius]
  tool: "pan",
  wipe: 0.5,
  selected: null, // a region's key
  cells: false,
  finding: { channel: null, diameter: null },
  followed: null, // a cell's number
  setup: true,
}).map(([name, initial]) => [name, remembered(name, initial)]));

export const playing = signal(false);

/** { run, facts, bitmap, samples }, as last fetched. */
export const picture = signal(null);

export const run = derived(() => status.value.run);
export const runKey = computed(() => run.value?.key ?? null);
export const daemon = derived(() => status.value.daemon);

/** The daemon's word on the run on show, if it is its latest. */
export const live = computed(() => (daemon.value?.run?.path === runKey.value ? daemon.value?.run : null));

export const underWay = (status) => ["recording", "paused"].includes(status?.state);

export const tab = derived(() => run.value?.tabs.find(({ layer }) => layer === view.layer.value) ?? run.value?.tabs[0]);

/** About the picture on show. With a `problem` there is none, and perhaps no `frame` either. */
export const facts = computed(() => (picture.value?.run === runKey.value ? picture.value?.facts : null) ?? null);

/** Whether frames follow each other without the user's doing. A panel may then lag, under its own frame's number. */
export const streaming = computed(() => playing.value || (Boolean(run.value?.writing) && view.place.value.time === null));

/** The frame whose result is measured. A raw picture runs ahead of the workers, so there it is their newest. */
export const measured = computed(() => {
  const ahead = streaming.value && daemon.value?.workers !== 0 && facts.value?.newest_result;
  const frame = facts.value?.problem ? null : ahead || facts.value;
  return frame?.processed ? frame : null;
});

/** The map on show. A raw picture or the overlay is none, so there it is the run's main one. */
export const map = computed(() => (measured.value?.camera_only ? "intensity" : tab.value?.map));

/** The map that regions and cells are measured in: that one, or the one whose error it is. */
export const measure = derived(() => {
  const name = map.value?.replace(/_std$/, "");
  return name ? { name, ...run.value.maps[name] } : null;
});

export const isRaw = (layer) => ["camera", "spad"].includes(layer);

/** Whether the picture is on the result's grid, where regions, cells and samples have their places. */
export const onGrid = computed(() => Boolean(facts.value?.layer) && !isRaw(facts.value.layer));

export const hasLifetimes = computed(() => "lifetime" in (run.value?.maps ?? {}));

/** Move along some axes. Position and z stop following the stage, as they must to measure anything over time. */
export function go(changes = {}) {
  const [wanted, shown] = [view.place.peek(), facts.peek()?.place];
  amend(view.place, { position: wanted.position ?? shown?.position ?? 0, z: wanted.z ?? shown?.z ?? 0, ...changes });
}
