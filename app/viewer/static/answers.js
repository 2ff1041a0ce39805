// A panel's numbers, as the answer to a question about a frame. An answer is never shown for another question.

import { Gone, Lost, request } from "./api.js";
import { computed, derived, effect, inTurn, same, signal, sleep } from "./signals.js";
import { runKey, streaming } from "./state.js";

const AGAIN_MS = 150;
let touchedAt = 0;
for (const kind of ["pointermove", "pointerdown", "keydown"]) {
  addEventListener(kind, () => (touchedAt = performance.now()), { capture: true });
}

/**
 * Keeps the request `name` answered. `question` gives null, or `{ of, body, detail }`, where `of` is a frame's facts.
 * A new `detail`, such as the cursor's place, is asked for too, but the old answer names its own and so may stay.
 *
 * Returns two signals, each null or `{ frame, body, detail, answer, error }`. `ofFrame` is about the frame in question,
 * or in a stream an earlier one. `ofSeries` may be about any frame at the same position, z and channel.
 */
export function answered(name, question) {
  const asked = derived(() => {
    const { of, body = {}, detail = {} } = question() ?? {};
    return of ? { run: runKey.value, frame: of.frame, stamp: of.stamp, series: of.series, body, detail } : null;
  });
  const held = signal(null);
  let last = { asked: null, at: 0, restMs: 0 };

  const usersDoing = (now) => touchedAt > last.at && !same([now.body, now.detail], [last.asked?.body, last.asked?.detail]);
  const resting = (now) => now && streaming.peek() && performance.now() < last.at + last.restMs && !usersDoing(now);

  const update = inTurn(async () => {
    while (resting(asked.peek())) await sleep(50);
    const now = asked.peek();
    if (!now) held.value = null;
    if (!now || (held.peek() && now === last.asked && held.peek().answer?.complete !== false)) return;
    try {
      const { content, restMs } = await request(name, { frame: now.frame, ...now.body, ...now.detail }, now.run);
      const answer = JSON.parse(await content.text());
      last = { asked: now, at: performance.now(), restMs };
      held.value = { ...now, answer };
      if (answer.complete === false) setTimeout(update, AGAIN_MS);
    } catch (error) {
      if (error instanceof Lost) return void setTimeout(update, 5 * AGAIN_MS);
      last = { ...last, asked: now, at: performance.now() };
      held.value = error instanceof Gone ? null : { ...now, error: error.message };
    }
  });
  effect(() => void (asked.value, update()));

  const ofSeries = computed(() => {
    const [now, kept] = [asked.value, held.value];
    return now && kept && same([now.run, now.series, now.body], [kept.run, kept.series, kept.body]) ? kept : null;
  });
  const ofFrame = computed(() => (ofSeries.value?.stamp === asked.value?.stamp || streaming.value ? ofSeries.value : null));
  return { ofFrame, ofSeries };
}
