// What the parts of the page share, and how they hear of changes.

export const state = {
  connected: false, // whether the viewer was given a daemon
  daemon: null, // its status, while it answers
  run: null, // the run on show
  facts: null, // about the picture on show
  place: null, // the position, z and time asked for; null for the newest frame
  look: { layer: "lifetime", colours: "viridis", weighted: true },
  playing: false,
  streaming: false, // whether frames are following each other without the user's doing
  regions: [],
  selected: -1,
};

/** Whether the run's results are a camera's alone, with no lifetimes. */
export const cameraOnly = () => Boolean(state.run?.results) && !("lifetime" in state.run.maps);

const events = new EventTarget();

/** Events: status, run (another is on show), look (the picture must be redrawn), picture, regions, ordered. */
export const emit = (name) => events.dispatchEvent(new Event(name));

export function on(names, listener) {
  for (const name of names.split(" ")) events.addEventListener(name, () => listener());
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Returns a function that asks for `work` to be done, once at a time and with the latest state.
 * While frames stream, it rests `rest` times as long as it worked, which bounds its share of the CPU.
 */
export function paced(work, rest) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    try {
      while (wanted) {
        wanted = false;
        const start = performance.now();
        await work();
        const until = performance.now() + rest * Math.max(performance.now() - start, 20);
        while (state.streaming && performance.now() < Math.min(until, start + 8000)) await sleep(50);
      }
    } finally {
      busy = false;
    }
  };
}
