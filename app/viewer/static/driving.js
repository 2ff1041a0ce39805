// Starting, marking and stopping a run.

import { $, enableIf, fill, pressIf, showIf, toast } from "./dom.js";
import { order, previewing, recording } from "./orders.js";
import { OF_PREVIEW, plan } from "./plan.js";
import { computed } from "./signals.js";
import { daemon, status, view } from "./state.js";
import { openRun } from "./status.js";

const paused = computed(() => daemon.value?.run?.state === "paused");

async function acquire(preview, action = "acquire") {
  try {
    const name = preview ? null : $("name").value.trim();
    if (await order({ action, plan: plan(preview), name })) openRun(null);
  } catch (error) {
    toast(error.message);
  }
}

showIf("driving", () => status.value.connected);
showIf("setup", () => status.value.connected && view.setup.value);
pressIf("set-up", () => view.setup.value);
$("set-up").onclick = () => (view.setup.value = !view.setup.value);

for (const id of ["preview", "record"]) enableIf(id, () => daemon.value && !recording.value);
for (const id of ["pause", "stop"]) enableIf(id, () => previewing.value || recording.value);
pressIf("preview", () => previewing.value);
fill("pause", () => (paused.value ? "Resume" : "Pause"));
showIf("let-go", () => daemon.value?.backlog && !previewing.value && !recording.value);

$("preview").onclick = () => acquire(true);
$("record").onclick = () => acquire(false);
$("stop").onclick = () => order({ action: "stop" });
$("let-go").onclick = () => order({ action: "let-go" });
$("pause").onclick = () => (paused.value && previewing.value ? acquire(true) : order({ action: paused.value ? "resume" : "pause" }));
for (const id of Object.keys(OF_PREVIEW)) $(id).addEventListener("change", () => previewing.value && acquire(true, "adjust"));

// Enter applies a field, and never starts a recording.
$("setup").onkeydown = ({ key, target }) => key === "Enter" && target.matches("input") && target.blur();

enableIf("mark", () => recording.value);
$("marking").onsubmit = async (event) => {
  event.preventDefault();
  const text = $("mark-text").value.trim() || "Mark";
  if (!(await order({ action: "mark", text }))) return;
  $("mark-text").value = "";
  toast(`Marked “${text}”`, 3);
};
