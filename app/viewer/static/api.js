// Requests to the viewer's process.

import { state } from "./state.js";

/** An answer that is about a run which is no longer on show. */
export class Stale extends Error {}

export async function request(name, body = {}) {
  const key = state.run?.key;
  const response = await fetch(`api/${name}?${new URLSearchParams({ run: key ?? "" })}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The viewer has ended. Start it again with flimfuse view.");
  });
  const general = ["state", "order", "colours"].includes(name);
  if (response.status === 409 || (!general && key !== state.run?.key)) throw new Stale("That run is no longer on show.");
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({ error: `The viewer failed (${response.status}).` }));
    throw new Error(refusal.error);
  }
  return response;
}

export const ask = async (name, body) => (await request(name, body)).json();

/** A picture and its facts, or null if there is no newer frame yet. */
export async function askPicture(wanted) {
  const response = await request("picture", wanted);
  if (response.status === 204) return null;
  return { facts: JSON.parse(response.headers.get("X-Facts")), bitmap: await createImageBitmap(await response.blob()) };
}
