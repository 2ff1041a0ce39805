// The cells' outlines, and the cell that is followed.

import { answered } from "./answers.js";
import { $, fill, html, labelFrame, pressIf, say, showIf, svg } from "./dom.js";
import { withError } from "./numbers.js";
import { encloses, points } from "./outlines.js";
import { amend, batch, computed, effect } from "./signals.js";
import { go, measure, measured, onGrid, run, view } from "./state.js";

export const FOLLOWED_COLOUR = "#ff5ce1";

const wanted = computed(() => view.cells.value && Boolean(measure.value));
const { ofFrame: cells, ofSeries } = answered("cells", () => (wanted.value
  ? { of: measured.value, body: { map: measure.value.name, finding: view.finding.value }, detail: { followed: view.followed.value } }
  : null));
const outlines = computed(() => cells.value?.answer?.outlines ?? null);

/** { times, some, mean, followed }, or nothing. */
export const cellTraces = computed(() => {
  const { answer, detail } = ofSeries.value ?? {};
  return answer && (detail.followed === view.followed.value ? answer : { ...answer, followed: null });
});

export function followCellAt(place) {
  if (!outlines.value) return;
  const [number] = Object.entries(outlines.value).find(([, corners]) => encloses(corners, place)) ?? [];
  batch(() => {
    view.followed.value = number ? +number : null;
    if (number) go();
  });
}

fill("cell-outlines", () => Object.entries((onGrid.value && outlines.value) || {}).map(([number, corners]) => {
  const followed = +number === view.followed.value;
  return svg`<polygon data-cell=${number} points=${points(corners)} class=${followed ? "selected" : "faint"}
    stroke=${followed ? FOLLOWED_COLOUR : "#fff"} />`;
}));

showIf("cells", () => run.value?.results);
pressIf("cells", () => view.cells.value);
$("cells").onclick = () => (view.cells.value = !view.cells.value);
showIf("cell-section", () => wanted.value);
labelFrame("cells-frame", () => (outlines.value ? cells.value.frame : null));

say("cells-text", () => {
  const [{ answer, error, detail } = {}, followed] = [cells.value ?? undefined, view.followed.value];
  if (!outlines.value) return error ?? (measured.value ? "Tracing the cells up to this frame…" : "There is no result to measure here.");
  const count = Object.keys(outlines.value).length;
  if (followed === null) return `${count} cell${count === 1 ? "" : "s"}, ${answer.how}. Click one to follow it.`;
  if (!(followed in outlines.value)) return `Cell ${followed} is not seen in this frame.`;
  if (detail.followed !== followed || !answer.followed) return `Cell ${followed}: …`;
  const { frame, value, std } = answer.followed;
  return `Cell ${followed}: ${withError(value, std)} ${measure.value.unit}${frame === cells.value.frame ? "" : ` in frame ${frame}`}`;
});

/** Other options give the cells other numbers. */
function find(changes) {
  batch(() => {
    amend(view.finding, changes);
    view.followed.value = null;
  });
}

showIf("found-in", () => run.value?.sizes.channel > 1);
fill("found-in", () => ["", ...(run.value?.channels ?? [])].map((name) =>
  html`<option value=${name} .selected=${name === (view.finding.value.channel ?? "")}>${name ? `in ${name}` : "auto"}</option>`));
$("found-in").onchange = ({ target }) => find({ channel: target.value || null });
effect(() => void ($("diameter").value = view.finding.value.diameter ?? ""));
$("diameter").onchange = ({ target }) => find({ diameter: target.value ? target.valueAsNumber : null });
