// Requests to the viewer's process.

/** The viewer does not answer. */
export class Lost extends Error {}

/** The run that was asked about is no longer there. */
export class Gone extends Error {}

export async function request(name, body = {}, run = "", signal = null) {
  const lost = (error) => {
    throw signal?.aborted ? error : new Lost("The viewer does not answer.");
  };
  const response = await fetch(`api/${name}?${new URLSearchParams({ run })}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  }).catch(lost);
  const content = await response.blob().catch(lost);
  if (response.ok) return { content, headers: response.headers, restMs: +response.headers.get("X-Rest-Ms") };
  const isJson = content.type === "application/json";
  const reason = isJson ? JSON.parse(await content.text()).error : `The viewer failed (${response.status}).`;
  throw new (response.status === 409 ? Gone : Error)(reason);
}

export const ask = async (...question) => JSON.parse(await (await request(...question)).content.text());

/** A picture with its facts, or null if the frame is still that of `wanted.after`. */
export async function askPicture(wanted, run, signal) {
  const { content, headers, restMs } = await request("picture", wanted, run, signal);
  if (!headers.has("X-Facts")) return null;
  return { facts: JSON.parse(headers.get("X-Facts")), bitmap: content.size ? await createImageBitmap(content) : null, restMs };
}
