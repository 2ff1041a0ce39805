// A picture that can be zoomed and panned. Places are [y, x] in its pixels, whose centres are whole numbers.

import { drag } from "./dom.js";
import { computed, effect, signal } from "./signals.js";

const MOST_ZOOM = 64;

export function showBitmap(canvas, bitmap) {
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
}

/** An element's [width, height], as a signal. */
export function sizeOf(element) {
  const size = signal([element.clientWidth, element.clientHeight]);
  new ResizeObserver(() => (size.value = [element.clientWidth, element.clientHeight])).observe(element);
  return size;
}

export class Stage {
  /** It gets a press of the main button, and returns true if that is not to pan. */
  onPress = () => false;
  /** It gets the place of a click. */
  onPick = () => {};

  /** `shape` is a signal of [rows, columns]. `chosen` holds the user's zoom and pan, with the shape that they are for. */
  constructor(frame, shape, chosen = signal(null)) {
    Object.assign(this, { frame, shape, chosen, size: sizeOf(frame), world: frame.querySelector(".world") });
    this.whole = computed(() => {
      const [[rows, columns], [width, height]] = [shape.value, this.size.value];
      const zoom = Math.min(height / rows, width / columns) || 1;
      return { zoom, left: (width - zoom * columns) / 2, top: (height - zoom * rows) / 2 };
    });
    /** { zoom, left, top } */
    this.pose = computed(() => (chosen.value?.shape === String(shape.value) ? chosen.value : this.whole.value));
    effect(() => this.#apply());
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#press(event));
  }

  get zoom() {
    return this.pose.value.zoom;
  }

  fit() {
    this.chosen.value = null;
  }

  placeOf({ clientX, clientY }) {
    const [box, { zoom, left, top }] = [this.frame.getBoundingClientRect(), this.pose.value];
    return [(clientY - box.top - top) / zoom - 0.5, (clientX - box.left - left) / zoom - 0.5];
  }

  holds(place) {
    return place.every((value, axis) => value >= -0.5 && value < this.shape.value[axis] - 0.5);
  }

  #wheel(event) {
    event.preventDefault();
    const [[y, x], least] = [this.placeOf(event), this.whole.value.zoom];
    const wanted = this.zoom * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
    if (wanted <= least) return this.fit();
    const growth = Math.min(wanted, Math.max(MOST_ZOOM, least)) - this.zoom;
    this.#move(-growth * (x + 0.5), -growth * (y + 0.5), growth);
  }

  #press(event) {
    if (event.button > 1) return;
    event.preventDefault();
    document.activeElement?.blur();
    let last = event;
    const pan = (now) => {
      this.#move(now.clientX - last.clientX, now.clientY - last.clientY);
      last = now;
    };
    const taken = event.button === 0 && this.onPress(event);
    drag(event, taken ? () => {} : pan, (end, moved) => end && !moved && this.onPick(this.placeOf(end)));
  }

  #move(across, down, growth = 0) {
    const { zoom, left, top } = this.pose.value;
    this.chosen.value = { shape: String(this.shape.value), zoom: zoom + growth, left: left + across, top: top + down };
  }

  #apply() {
    const [[rows, columns], { zoom, left, top }] = [this.shape.value, this.pose.value];
    const transform = `translate(${left}px, ${top}px) scale(${zoom})`;
    Object.assign(this.world.style, { width: `${columns}px`, height: `${rows}px`, transform });
    this.world.querySelector("svg").setAttribute("viewBox", `-0.5 -0.5 ${columns} ${rows}`);
    this.world.style.setProperty("--zoom", zoom);
    this.world.classList.toggle("close", zoom >= 5);
  }
}
