// A picture that can be zoomed and panned. Places are [y, x] in its pixels, whose centres are whole numbers.

import { drag } from "./dom.js";

export function showBitmap(canvas, bitmap) {
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
  bitmap.close();
}

export class Stage extends EventTarget {
  shape = [1, 1];
  zoom = 1;
  left = 0;
  top = 0;
  /** If set, it gets a press of the main button in place of panning. */
  tool = null;
  #fitted = true;

  /** Events: "view" after each zoom or pan, and "pick" with the place of a click as its detail. */
  constructor(frame) {
    super();
    this.frame = frame;
    this.world = frame.querySelector(".world");
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#press(event));
    new ResizeObserver(() => (this.#fitted ? this.fit() : this.#apply())).observe(frame);
  }

  setShape([rows, columns]) {
    if (rows === this.shape[0] && columns === this.shape[1]) return;
    this.shape = [rows, columns];
    Object.assign(this.world.style, { width: `${columns}px`, height: `${rows}px` });
    this.world.querySelector("svg").setAttribute("viewBox", `-0.5 -0.5 ${columns} ${rows}`);
    this.fit();
  }

  fit() {
    this.zoom = this.#wholeZoom();
    this.left = (this.frame.clientWidth - this.zoom * this.shape[1]) / 2;
    this.top = (this.frame.clientHeight - this.zoom * this.shape[0]) / 2;
    this.#fitted = true;
    this.#apply();
  }

  placeOf({ clientX, clientY }) {
    const box = this.frame.getBoundingClientRect();
    return [(clientY - box.top - this.top) / this.zoom - 0.5, (clientX - box.left - this.left) / this.zoom - 0.5];
  }

  holds(place) {
    return place.every((value, axis) => value >= -0.5 && value < this.shape[axis] - 0.5);
  }

  #wholeZoom() {
    return Math.min(this.frame.clientHeight / this.shape[0], this.frame.clientWidth / this.shape[1]) || 1;
  }

  #wheel(event) {
    event.preventDefault();
    const [y, x] = this.placeOf(event);
    const wanted = this.zoom * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
    if (wanted <= this.#wholeZoom()) return this.fit();
    const zoom = Math.min(wanted, Math.max(64, this.#wholeZoom()));
    const growth = zoom - this.zoom;
    this.zoom = zoom;
    this.#move(-growth * (x + 0.5), -growth * (y + 0.5));
  }

  #press(event) {
    if (event.button > 1) return;
    event.preventDefault();
    document.activeElement?.blur();
    if (this.tool && event.button === 0) return this.tool(event);
    let last = event;
    const pan = (now) => {
      this.#move(now.clientX - last.clientX, now.clientY - last.clientY);
      last = now;
    };
    drag(event, pan, (end, moved) => {
      if (!moved) this.dispatchEvent(new CustomEvent("pick", { detail: this.placeOf(end) }));
    });
  }

  #move(across, down) {
    this.left += across;
    this.top += down;
    this.#fitted = false;
    this.#apply();
  }

  #apply() {
    this.world.style.transform = `translate(${this.left}px, ${this.top}px) scale(${this.zoom})`;
    this.world.style.setProperty("--zoom", this.zoom);
    this.world.classList.toggle("close", this.zoom >= 5);
    this.dispatchEvent(new Event("view"));
  }
}
