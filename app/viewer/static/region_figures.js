// The regions' table, and their mean lifetimes over time.

import { ask, Stale } from "./api.js";
import { showRegionDecay } from "./decay.js";
import { $, element, toast, withError } from "./dom.js";
import { clear, Plot } from "./plot.js";
import { regionColour, setRegions } from "./regions.js";
import { cameraOnly, emit, on, paced, state } from "./state.js";

let listed = null;
let courses = null;

function row(region, number) {
  const name = element("input", { value: region.name, maxLength: 200, ariaLabel: "Name" });
  name.style.color = regionColour(number);
  name.onchange = () => setRegions(state.regions.with(number, { ...region, name: name.value }), number);
  const remove = element("button", { title: "Delete", ariaLabel: "Delete" }, "×");
  remove.onclick = (event) => {
    event.stopPropagation();
    setRegions(state.regions.toSpliced(number, 1), -1);
  };
  const select = () => {
    state.selected = number;
    emit("regions");
  };
  const figures = ["", "of-lifetime", "of-lifetime"].map((className) => element("td", { className }, "…"));
  return element("tr", { onclick: select }, element("td", {}, name), ...figures, element("td", {}, remove));
}

function list() {
  $("no-regions").hidden = state.regions.length > 0;
  $("region-pane").hidden = !state.regions.length;
  if (listed !== state.regions) {
    [listed, courses] = [state.regions, null];
    $("regions").replaceChildren(...listed.map(row));
    drawCourses();
  }
  [...$("regions").rows].forEach((line, number) => line.setAttribute("aria-selected", number === state.selected));
  if (state.selected < 0) showRegionDecay(null, null);
}

/** The answer about the regions in the frame on show; null if there is none, or the regions have changed since. */
async function about(name) {
  const { regions, selected, facts } = state;
  if (!regions.length || !facts?.processed) return null;
  try {
    const answer = await ask(name, { frame: facts.frame, regions, selected });
    return regions === state.regions && selected === state.selected ? answer : null;
  } catch (error) {
    if (!(error instanceof Stale || state.streaming)) toast(error.message);
    return null;
  }
}

const updateTable = paced(async () => {
  const found = await about("figures");
  found?.rows.forEach((figures, number) => {
    const [, mean, samples, pooled] = $("regions").rows[number].cells;
    if (cameraOnly()) return (mean.textContent = figures.mean_intensity?.toPrecision(5) ?? "–");
    mean.textContent = withError(figures.lifetime_ns, figures.lifetime_std_ns);
    samples.textContent = figures.spad_samples;
    pooled.textContent = withError(figures.pooled_lifetime_ns, figures.pooled_lifetime_std_ns);
    if (number === state.selected) showRegionDecay(found.decay, `${figures.region}: ${figures.spad_samples} samples pooled`);
  });
}, 10);

function drawCourses() {
  const { times = [], lifetimes = [], errors } = courses ?? {};
  const edge = (sign) => lifetimes.map((line, n) => line.map((value, i) => (value ?? NaN) + sign * 1.96 * errors[n][i]));
  const [lows, highs] = [edge(-1), edge(1)];
  const known = [...lows, ...highs].flat().filter(Number.isFinite);
  if (times.length < 2 || !known.length) return clear($("courses"));
  const y = [Math.min(...known) - 0.02, Math.max(...known) + 0.02];
  const plot = new Plot($("courses"), { x: [times[0], times.at(-1)], y, xLabel: "s", yLabel: "ns, 95% band" });
  lifetimes.forEach((line, number) => {
    plot.band(times, lows[number], highs[number], `${regionColour(number)}28`);
    plot.line(times, line, regionColour(number));
  });
  if (state.facts) plot.line([state.facts.time_s, state.facts.time_s], y, "#58b4ff", 1);
}

const updateCourses = paced(async () => {
  if (cameraOnly()) return;
  courses = (await about("courses")) ?? courses;
  drawCourses();
  if (courses?.complete === false && state.facts?.processed && $("empty").hidden) setTimeout(updateCourses, 50);
}, 10);

on("regions", list);
on("regions picture", updateTable);
on("regions picture", updateCourses);
new ResizeObserver(drawCourses).observe($("courses"));
