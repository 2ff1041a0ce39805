// The regions' figures in the frame on show.

import { answered } from "./answers.js";
import { fill, html, labelFrame, say, showIf } from "./dom.js";
import { withError } from "./numbers.js";
import { edit, keyOf, regionColour, regions, selected } from "./regions.js";
import { facts, hasLifetimes, measure, measured, run, view } from "./state.js";

/** The question that the table and the traces share. */
export const aboutRegions = (of) => (regions.value.length && measure.value
  ? { of, body: { regions: regions.value, map: measure.value.name } } : null);

export const { ofFrame: figures } = answered("figures", () =>
  ({ ...aboutRegions(measured.value), detail: { selected: regions.value.indexOf(selected.value) } }));

/** Each as [heading, explanation, the text of a row]. */
function columns() {
  const { name, label, unit } = measure.value ?? {};
  const mean = name === "lifetime" ? `Mean (${unit})` : name === "intensity" ? "Mean intensity" : label;
  return [
    [mean, "From the region's own photons in this frame, with its standard error", (row) => withError(row.value, row.std)],
    hasLifetimes.value && ["Samples", "Real SPAD samples inside", (row) => row.spad_samples ?? "–"],
    name === "lifetime" && run.value.has_photons && ["Pooled (ns)", "One exponential fitted to those samples' photons",
      (row) => withError(row.pooled_lifetime_ns, row.pooled_lifetime_std_ns)],
  ].filter(Boolean);
}

function row(region, number) {
  const found = figures.value?.answer?.rows[number];
  const lacking = measured.value && !figures.value ? "…" : "–";
  const select = ({ target }) => target.matches("button") || (view.selected.value = keyOf(region));
  return html`<tr tabindex="0" aria-selected=${region === selected.value} @focusin=${select}>
    <td><input .value=${region.name} title=${region.name} maxlength="200" aria-label="Name" .style=${`color: ${regionColour(number)}`}
      @change=${({ target }) => edit(region, { ...region, name: target.value })}
      @keydown=${({ key, target }) => key === "Enter" && target.closest("tr").focus()}></td>
    ${columns().map(([, , text]) => html`<td>${found ? text(found) : lacking}</td>`)}
    <td><button title="Delete" aria-label="Delete" @click=${() => edit(region, null)}>×</button></td></tr>`;
}

showIf("region-section", () => run.value?.results);
showIf("region-table", () => regions.value.length);
fill("region-heads", () => html`<th>Name</th>${columns().map(([text, title]) => html`<th title=${title}>${text}</th>`)}<th></th>`);
fill("regions", () => regions.value.map(row));
labelFrame("regions-frame", () => figures.value?.frame);
say("regions-text", () => {
  if (!regions.value.length) return "Choose Box, Ellipse or Lasso, and drag.";
  return figures.value?.error ?? (facts.value && !measured.value ? "There is no result to measure here." : "");
});
