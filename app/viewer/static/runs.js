// The list of the folder's runs.

import { ask } from "./api.js";
import { $, fill, html, say, showIf } from "./dom.js";
import { stateBadge } from "./health.js";
import { duration, fixed } from "./numbers.js";
import { signal } from "./signals.js";
import { daemon, live, runKey, underWay } from "./state.js";
import { openRun } from "./status.js";

const listed = signal({});

$("runs").onclick = async () => {
  listed.value = { text: "Reading the folder…" };
  $("run-list").showModal();
  listed.value = await ask("runs").then(
    (runs) => ({ runs, text: runs.length ? "" : "There are no runs in the folder yet." }),
    (error) => ({ text: error.message }),
  );
};
$("runs-close").onclick = () => $("run-list").close();

function row({ path, name, created, frames, length_s: length, size_mb: size, state, marks }) {
  const [text, colour] = stateBadge(state);
  const open = () => {
    $("run-list").close();
    openRun(path);
  };
  return html`<tr aria-selected=${path === runKey.value} @click=${open}>
    <td><button title=${path}>${name}</button></td>
    <td>${created ? new Date(created).toLocaleString("sv").slice(0, 16) : ""}</td>
    <td>${frames}</td><td>${duration(length)}</td><td>${size < 1000 ? `${fixed(size, 0)} MB` : `${fixed(size / 1000, 1)} GB`}</td>
    <td class="words ${colour}">${text}</td><td class="words">${marks.join("; ")}</td></tr>`;
}

fill("run-rows", () => listed.value.runs?.map(row));
say("runs-text", () => listed.value.text);

showIf("back", () => underWay(daemon.value?.run) && !live.value);
$("back").onclick = () => openRun(daemon.value.run.path);
