// The ends of the colour bar, for each channel and layer.

import { amend, batch, computed, signal } from "./signals.js";
import { view } from "./state.js";

/** Rises when the picture must be drawn again under other ends. */
export const restretched = signal(0);

const keyOf = (layer) => `${view.place.value.channel}/${layer}`;

export const rangeOf = (layer) => view.ranges.value[keyOf(layer)];

/** Those of the channel on show, as the viewer takes them. */
export const ranges = computed(() => Object.fromEntries(Object.entries(view.ranges.value)
  .filter(([key]) => key.startsWith(keyOf("")))
  .map(([key, { low, high }]) => [key.split("/")[1], [low, high]])));

/** Without a range, the next picture chooses one. */
export function setRange(layer, range) {
  batch(() => {
    const { [keyOf(layer)]: _, ...others } = view.ranges.peek();
    view.ranges.value = range ? { ...others, [keyOf(layer)]: range } : others;
    restretched.value++;
  });
}

/** Automatic ends hold still until a stream has clearly left them, so that frames can be compared. */
export function settle({ layer, usual }) {
  if (!usual) return;
  const [now, [low, high]] = [rangeOf(layer), usual];
  if (!now) return void amend(view.ranges, { [keyOf(layer)]: { low, high, auto: true } });
  const left = Math.max(Math.abs(low - now.low), Math.abs(high - now.high)) > 0.3 * (now.high - now.low);
  if (now.auto && left && view.place.peek().time === null) setRange(layer, { low, high, auto: true });
}
