// Polygons, as lists of [y, x].

const MOST_CORNERS = 2000;

/** What each drawing tool makes of the pointer's path. */
export const OUTLINES = {
  box: ([[y0, x0], ...rest], [y1, x1] = rest.at(-1)) => [[y0, x0], [y0, x1], [y1, x1], [y1, x0]],
  ellipse: ([[y0, x0], ...rest], [y1, x1] = rest.at(-1)) =>
    Array.from({ length: 48 }, (_, i) => (Math.PI * i) / 24).map((angle) => [
      (y0 + y1 + (y1 - y0) * Math.sin(angle)) / 2,
      (x0 + x1 + (x1 - x0) * Math.cos(angle)) / 2,
    ]),
  lasso: (path) => path.filter((_, i) => i % Math.ceil(path.length / MOST_CORNERS) === 0),
};

export const points = (corners) => corners.map(([y, x]) => `${x},${y}`).join(" ");

export const rounded = (corners) => corners.map((place) => place.map((value) => +value.toFixed(2)));

/** The corners of the box around them, clockwise from the top left. */
export function bounds(corners) {
  const end = (pick) => [0, 1].map((axis) => pick(...corners.map((place) => place[axis])));
  return OUTLINES.box([end(Math.min), end(Math.max)]);
}

export const moved = (corners, [dy, dx]) => corners.map(([y, x]) => [y + dy, x + dx]);

/** With one corner of their bounds pulled to a place, and the opposite one held. They never become flat. */
export function stretched(corners, handle, place) {
  const box = bounds(corners);
  const [pulled, held] = [box[handle], box[(handle + 2) % 4]];
  const factors = [0, 1].map((axis) => {
    const [before, after] = [pulled[axis] - held[axis], place[axis] - held[axis]];
    return before ? Math.max(after / before, 1 / Math.abs(before)) : 1;
  });
  return corners.map((corner) => corner.map((value, axis) => held[axis] + (value - held[axis]) * factors[axis]));
}

/** By the rule of a region's mask: an odd number of edges lie to the left. */
export function encloses(corners, [y, x]) {
  return corners.filter(([y0, x0], i) => {
    const [y1, x1] = corners.at(i - 1);
    return y0 <= y !== y1 <= y && x0 + ((y - y0) * (x1 - x0)) / (y1 - y0) <= x;
  }).length % 2 === 1;
}
