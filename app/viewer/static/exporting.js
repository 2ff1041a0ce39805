// Downloading an export, in the colours on show.

import { request } from "./api.js";
import { limits } from "./colours.js";
import { $, element, toast } from "./dom.js";
import { cameraOnly, on, state } from "./state.js";

const OF_ONE_FRAME = [".png", ".phasor.tif"];
let busy = false;

$("export").onchange = async () => {
  const ending = $("export").value;
  const { low, high } = cameraOnly() ? {} : limits("lifetime");
  const frame = OF_ONE_FRAME.includes(ending) ? state.facts.frame : null;
  const stem = state.run.name.replace(/(\.ome)?\.zarr$/, "") + (frame === null ? "" : `-${frame}`);
  $("export").value = "";
  $("export").disabled = busy = true;
  toast("Exporting…", 0);
  try {
    const response = await request("export", { ending, frame, low_ns: low, high_ns: high, colours: state.look.colours });
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: stem + ending.replace(".tif", ".ome.tif") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast("");
  } catch (error) {
    toast(error.message);
  }
  busy = false;
};
on("status", () => ($("export-phasors").disabled = !state.run?.has_photons));
on("status picture", () => ($("export").disabled = busy || !state.facts || !state.run.results));
