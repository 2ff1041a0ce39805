// Downloading an export of what is on show.

import { request } from "./api.js";
import { $, enableIf, fill, html, toast } from "./dom.js";
import { rangeOf } from "./ranges.js";
import { allRegions } from "./regions.js";
import { derived, signal } from "./signals.js";
import { facts, map, measured, run, view } from "./state.js";

const OF_ONE_FRAME = [".png", ".phasor.tif", ".html"];
const busy = signal(false);

/** Each as [heading, [ending, text]…]. */
const offered = derived(() => {
  if (!run.value?.results) return [];
  const [{ maps, sizes, has_phasors: phasors }, here] = [run.value, measured.value];
  return [
    [maps[map.value].label,
      here && [".png", "This frame, as a picture (PNG)"],
      here && sizes.time * sizes.z > 1 && [".mp4", "Movie (MP4)"],
      here && [".html", "Report (HTML)"]],
    ["Data",
      [".tif", "All images (OME-TIFF)"],
      here && phasors && !here.camera_only && [".phasor.tif", "This frame's phasors (phasorpy)"],
      [".csv", "Region statistics (CSV)"],
      view.cells.value && ["-cells.csv", "Every cell's trace (CSV)"],
      view.cells.value && ["-cells-traces.png", "The cells' traces, as a figure (PNG)"]],
  ].map((group) => group.filter(Boolean)).filter((group) => group.length > 1);
});

fill("export", () => html`<option value="" hidden>Export</option>${offered.value.map(([label, ...forms]) =>
  html`<optgroup label=${label}>${forms.map(([ending, text]) => html`<option value=${ending}>${text}</option>`)}</optgroup>`)}`);
enableIf("export", () => !busy.value && run.value?.frames && offered.value.length);

function viewFor(ending) {
  const [{ frame, place } = {}, { low, high } = {}] = [measured.value ?? undefined, rangeOf(map.value)];
  const { position, channel, z } = place ?? {};
  const look = { map: map.value, low, high, colours: view.colours.value, shading: view.shading.value, outline: true };
  if (OF_ONE_FRAME.includes(ending)) return { ...look, frame, regions: allRegions.value };
  if (ending !== ".mp4") return { regions: allRegions.value };
  return { ...look, position, channel, z: run.value.sizes.time > 1 ? z : null, regions: allRegions.value };
}

$("export").onchange = async ({ target }) => {
  const [ending, { key, name, preview }] = [target.value, run.value];
  const wanted = viewFor(ending);
  const stem = [preview ? "preview" : name.replace(/(\.ome)?\.zarr(\.zip)?$/, ""), wanted.frame].filter((part) => part != null).join("-");
  const instead = wanted.map && wanted.map !== facts.value.layer && `The export shows the map “${run.value.maps[wanted.map].label}”.`;
  target.value = "";
  busy.value = true;
  toast("Exporting…", 0);
  try {
    const { content } = await request("export", { ending, view: wanted, finding: view.finding.value }, key);
    const href = URL.createObjectURL(content);
    Object.assign(document.createElement("a"), { href, download: stem + ending.replace(".tif", ".ome.tif") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast(instead || "");
  } catch (error) {
    toast(error.message);
  }
  busy.value = false;
};
