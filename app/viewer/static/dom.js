// Making and finding elements. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Show `text` in an element, or hide the element if there is none. */
export function say(target, text) {
  target.toggleAttribute("hidden", !text);
  if (text && target.textContent !== text) target.textContent = text;
}

export const press = (button, down) => button.setAttribute("aria-pressed", down);

/** A row of buttons of which one is down. Returns the function that picks one by value. */
export function tabs(row, picked) {
  const pick = (value) => {
    for (const button of row.children) press(button, button.value === value);
    picked(value);
  };
  row.addEventListener("click", ({ target }) => target.matches("button") && pick(target.value));
  return pick;
}

/** Follow a pressed pointer until it is released. */
export function drag(event, moved, released = () => {}) {
  const watch = new AbortController();
  const options = { signal: watch.signal };
  addEventListener("pointermove", moved, options);
  addEventListener("pointercancel", () => watch.abort(), options);
  addEventListener("pointerup", (last) => {
    watch.abort();
    released(last, Math.hypot(last.clientX - event.clientX, last.clientY - event.clientY) > 4);
  }, options);
}

let toastTimer;
export function toast(text, seconds = 8) {
  say($("toast"), text);
  clearTimeout(toastTimer);
  if (seconds) toastTimer = setTimeout(() => say($("toast"), ""), 1000 * seconds);
}

export const fixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));

export function withError(value, error) {
  const digits = error != null && error < 0.02 ? 3 : 2;
  return fixed(value, digits) + (value == null || error == null ? "" : ` ± ${fixed(error, digits)}`);
}

export const percent = (share) => `${fixed(100 * share, share > 0 && share < 0.1 ? 1 : 0)}%`;
