// What the console's panels share.

import { byId, post } from "../common.js";

export const UNKNOWN = "–";
const RETRY_MS = 500;
const ANSWER_TIMEOUT_MS = 4000;
const TOAST_MS = 5000;
const lastActions = new Map(); // by path
let toastTimer;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Leaves an unchanged node alone, so that its text can be selected and is not announced again. */
export function setText(node, text, className) {
  if (node.textContent !== text) node.textContent = text;
  if (className !== undefined) node.className = className;
}

export function duration(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/**
 * Posts an action. If it fails, tells the user so after `failure`, and returns false.
 *
 * Actions of one path take turns. That keeps their order, and leaves one of the browser's six
 * connections free for Stop however many are stuck.
 */
export async function act(failure, path, body) {
  const deadline = performance.now() + ANSWER_TIMEOUT_MS;
  const send = () => {
    const remainingMs = Math.floor(deadline - performance.now());
    if (remainingMs <= 0) throw new Error("an earlier change is stuck");
    return post(path, body, remainingMs);
  };
  const posted = (lastActions.get(path) ?? Promise.resolve()).then(send, send);
  lastActions.set(path, posted);
  try {
    await posted;
    return true;
  } catch (error) {
    const toast = byId("toast");
    setText(toast, `${failure}: ${error.message}.`);
    toast.hidden = false;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
    return false;
  }
}

/** Gives `parent` one child for each item. A child outlives updates, so a tap on it is not lost. */
export function syncChildren(parent, items, keyOf, create, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const children = items.map((item) => {
    const key = String(keyOf(item));
    const child = old.get(key) ?? create(item);
    old.delete(key);
    child.dataset.key = key;
    update(child, item);
    return child;
  });
  old.forEach((child) => child.remove());
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/**
 * Runs `session(ask)` on a WebSocket, and again whenever that fails. `ask()` requests one message,
 * and resolves to {data, asked}, where `asked` is when the request was sent.
 */
export async function keepConnected(path, session) {
  for (;;) {
    const socket = new WebSocket(`ws://${location.host}${path}`);
    socket.binaryType = "arraybuffer";
    const next = (event) =>
      new Promise((resolve, reject) => {
        const timer = setTimeout(reject, ANSWER_TIMEOUT_MS);
        socket.onclose = reject;
        socket[event] = (value) => {
          clearTimeout(timer);
          resolve(value);
        };
      });
    const ask = async () => {
      const asked = performance.now();
      socket.send("");
      return { data: (await next("onmessage")).data, asked };
    };
    try {
      await next("onopen");
      await session(ask);
    } catch (error) {
      if (error instanceof Error) console.error(error);
    }
    socket.close();
    await sleep(RETRY_MS);
  }
}
