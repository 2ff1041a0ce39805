// Numbers as text.

export const fixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));

/** With as many places as its error calls for. One without an error gets five figures at most. */
export function withError(value, error) {
  if (value == null) return "–";
  if (error == null) return `${+value.toPrecision(5)}`;
  const digits = error < 0.02 ? 3 : 2;
  return `${fixed(value, digits)} ± ${fixed(error, digits)}`;
}

export const percent = (share) => `${fixed(100 * share, share > 0 && share < 0.1 ? 1 : 0)}%`;

export const micrometres = (value) => `${+value.toFixed(2)} µm`;

export function duration(seconds) {
  if (seconds < 120) return `${fixed(seconds, seconds < 10 ? 2 : 1)} s`;
  return seconds < 7200 ? `${fixed(seconds / 60, 1)} min` : `${fixed(seconds / 3600, 2)} h`;
}
