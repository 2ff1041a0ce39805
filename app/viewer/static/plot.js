// Small plots on a canvas.

import { $ } from "./dom.js";
import { effect } from "./signals.js";
import { sizeOf } from "./stage.js";

const INK = "#97a3b3";
const GRID = "#28303b";

/** The smallest of 1, 2, 5, 10, 20… that is at least `least`. */
export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((step) => step * decade >= least * (1 - 1e-9));
}

/** At most about `count` round numbers in a range, as [value, text]. */
export function roundNumbers(low, high, count) {
  const step = roundStep((high - low) / count);
  const digits = Math.min(20, Math.max(0, -Math.floor(Math.log10(step) + 1e-9)));
  const found = [];
  for (let n = Math.ceil(low / step); n * step <= high + step * 1e-9 && found.length <= 2 * count; n++) {
    found.push([n * step, (n * step).toFixed(digits)]);
  }
  return found;
}

/** Keep a canvas as `draw` makes it from the state. It is blank unless that draws on it. */
export function paint(id, draw) {
  const [canvas, size] = [$(id), sizeOf($(id))];
  effect(() => {
    [canvas.width, canvas.height] = size.value.map((length) => length * devicePixelRatio);
    if (canvas.width) draw(canvas);
  });
}

export class Plot {
  /** `x` and `y` are ranges. An axis with a label has ticks: `yTicks` as [value, text], or round numbers. */
  constructor(canvas, { x, y, xLabel, yLabel, yTicks }) {
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.ranges = { x, y };
    this.box = { left: yLabel ? 48 : 4, top: 5, right: canvas.clientWidth - 4, bottom: canvas.clientHeight - (xLabel ? 17 : 5) };
    const { pen, box } = this;
    Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: INK, textBaseline: "middle", textAlign: "right" });
    const rows = Math.max(2.5, (box.bottom - box.top) / 26);
    for (const [value, text] of yLabel ? yTicks ?? roundNumbers(...y, rows) : []) {
      this.line(x, [value, value], GRID, 1);
      pen.fillText(text, box.left - 4, this.y(value));
    }
    if (xLabel) pen.fillText(xLabel, box.right, box.bottom + 10);
    pen.textAlign = "center";
    for (const [value, text] of xLabel ? roundNumbers(...x, (box.right - box.left) / 55) : []) {
      this.line([value, value], y, GRID, 1);
      const clearOfLabel = this.x(value) < box.right - pen.measureText(xLabel).width - 16;
      if (clearOfLabel && this.x(value) > 10) pen.fillText(text, this.x(value), box.bottom + 10);
    }
    pen.save();
    pen.rotate(-Math.PI / 2);
    if (yLabel) pen.fillText(yLabel, -(box.top + box.bottom) / 2, 6);
    pen.restore();
    pen.beginPath();
    pen.rect(box.left, box.top, box.right - box.left, box.bottom - box.top);
    pen.clip();
  }

  x(value) {
    const [low, high] = this.ranges.x;
    return this.box.left + ((value - low) / (high - low)) * (this.box.right - this.box.left);
  }

  y(value) {
    const [low, high] = this.ranges.y;
    return this.box.bottom - ((value - low) / (high - low)) * (this.box.bottom - this.box.top);
  }

  /** The [x, y] under a pointer. */
  at({ clientX, clientY }) {
    const { left, top } = this.pen.canvas.getBoundingClientRect();
    return [(clientX - left - this.x(0)) / (this.x(1) - this.x(0)), (clientY - top - this.y(0)) / (this.y(1) - this.y(0))];
  }

  line(xs, ys, colour, width = 1.5) {
    this.#trace(xs, ys);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  /** A dashed line from top to bottom, with its text on the side that has more room. */
  mark(x, text, colour, row) {
    const { pen, box } = this;
    const onLeft = this.x(x) > (box.left + box.right) / 2;
    pen.setLineDash([3, 3]);
    this.line([x, x], this.ranges.y, colour, 1);
    pen.setLineDash([]);
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#161b22", lineWidth: 3, textAlign: onLeft ? "right" : "left" });
    for (const write of [pen.strokeText, pen.fillText]) write.call(pen, text, this.x(x) + (onLeft ? -4 : 4), box.top + 7 + 12 * row);
  }

  /** Fill between two curves. */
  band(xs, lows, highs, fill) {
    const known = xs.map((_, i) => i).filter((i) => Number.isFinite(lows[i]) && Number.isFinite(highs[i]));
    const back = [...known].reverse();
    this.#trace([...known, ...back].map((i) => xs[i]), [...known.map((i) => lows[i]), ...back.map((i) => highs[i])]);
    Object.assign(this.pen, { fillStyle: fill }).fill();
  }

  dots(xs, ys, colour, radius = 1.6) {
    this.pen.beginPath();
    xs.forEach((x, i) => {
      if (!Number.isFinite(ys[i])) return;
      this.pen.moveTo(this.x(x), this.y(ys[i]));
      this.pen.arc(this.x(x), this.y(ys[i]), radius, 0, 2 * Math.PI);
    });
    Object.assign(this.pen, { fillStyle: colour }).fill();
  }

  #trace(xs, ys) {
    this.pen.beginPath();
    let down = false;
    xs.forEach((x, i) => {
      if (Number.isFinite(ys[i])) this.pen[down ? "lineTo" : "moveTo"](this.x(x), this.y(ys[i]));
      down = Number.isFinite(ys[i]);
    });
  }
}
