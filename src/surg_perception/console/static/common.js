// What every page uses.

export const byId = (id) => document.getElementById(id);

/** A new element. Strings among the children become text nodes, never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Sends JSON and returns the JSON reply. Throws an Error that is worded for the user. */
export async function post(path, body = {}, timeoutMs = 30000) {
  let response;
  try {
    response = await fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs),
    });
  } catch {
    throw new Error("the server does not answer");
  }
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? `the server answered ${response.status}`);
  return reply;
}
