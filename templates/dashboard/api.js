// Talking to the server, or, in a saved page, to the answers that were recorded in it.

import { redraw, route, ui } from "state.js";

export const recorded = JSON.parse(document.getElementById("recorded").textContent);
export const LOADING = Symbol("loading");

const RETRY_MS = 1000;
const SILENCE_MS = 25_000; // the server speaks at least every ten seconds
const REFRESH_MS = 30_000; // leases and quota windows change with no commit
const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
const slots = new Map();
const kinds = new Map();

export class Failure extends Error {
  constructor({ code, message, hint }) {
    super(message);
    Object.assign(this, { code, hint });
  }
}

async function call(method, operation, args) {
  const given = Object.entries(args).filter(([, value]) => value != null && value !== "");
  const path = `/api/${operation.replace(" ", "/")}`;
  let answer;
  try {
    const sent = method === "GET"
      ? fetch(`${path}?${new URLSearchParams(given)}`, { headers })
      : fetch(path, { method, headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(Object.fromEntries(given)) });
    answer = await (await sent).json();
  } catch {
    throw new Failure({ code: "offline", message: "The server did not answer.", hint: "Check that `loopx serve` is running." });
  }
  if (answer.error) throw new Failure(answer.error);
  return answer;
}

/**
 * The latest answer to a read, at once. A newer one is fetched if need be, and drawn when it comes.
 * Throws LOADING before the first, and a Failure if the latest failed.
 */
export function read(operation, args = {}) {
  if (recorded) return recorded.answers[[operation, args.goal_id].filter(Boolean).join(" of ")];
  // Reads that differ only in these are kin. They load one at a time, so dragging the slider queues
  // nothing, and the last answer of one stays up while the first of another is on its way.
  const { at, limit, search, ...subject } = args;
  const kin = entry(kinds, [operation, subject], {});
  const slot = entry(slots, [operation, args], { project: args.project });
  if (!slot.fresh && !kin.pending) load(slot, kin, operation, args);
  if (slot.error) throw slot.error;
  if (!(slot.answer ?? kin.answer)) throw LOADING;
  return slot.answer ?? kin.answer;
}

function entry(map, parts, blank) {
  const key = JSON.stringify(parts);
  return map.get(key) ?? map.set(key, blank).get(key);
}

async function load(slot, kin, operation, args) {
  slot.fresh = kin.pending = true;
  try {
    slot.answer = kin.answer = await call("GET", operation, args);
    slot.error = null;
  } catch (error) {
    // When the server is gone a banner says so, and what was last seen stays up.
    if (!slot.answer || !["offline", "unauthorized"].includes(error.code)) slot.error = error;
  }
  kin.pending = false;
  redraw();
}

/** Like `read`, but null while there is no answer: for a part whose failure is shown elsewhere. */
export function peek(operation, args) {
  try {
    return read(operation, args);
  } catch {
    return null;
  }
}

export const loading = () => [...kinds.values()].some((kin) => kin.pending);
export const rights = () => peek("server") ?? {};
export const mayWrite = () => Boolean(rights().allow_writes && rights().operator && !route.at);

function outdate(project) {
  for (const [key, slot] of slots) {
    if (!project && !slot.fresh && !loading()) slots.delete(key); // nothing on screen has asked for it again
    if (!project || !slot.project || slot.project === project) slot.fresh = false;
  }
  redraw();
}

/** Make a write and show the commit that proves it, or why it was refused. Null if it was. */
export async function write(operation, args, done) {
  if (ui.busy) return null;
  ui.busy = true;
  redraw();
  let answer = null;
  try {
    answer = await call("POST", operation, args);
    if (!args.dry_run) ui.notice = { text: typeof done === "function" ? done(answer) : done, answer };
    else ui.notice = null;
  } catch (error) {
    ui.notice = { error };
  }
  ui.busy = false;
  outdate(args.project);
  return answer;
}

function connection(state) {
  ui.connection = state;
  redraw();
}

/** EventSource cannot send a header, so the stream is read by hand. */
async function listen(control) {
  const response = await fetch("/api/events", { headers, signal: control.signal });
  if (response.status === 401) return connection("expired");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => control.abort(), SILENCE_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    if (ui.connection !== "live") connection("live");
    for (const line of lines) if (line.startsWith("data: ")) outdate(JSON.parse(line.slice(6)).project);
  }
}

/** Follow the server for as long as the page is open. */
export async function follow() {
  let control;
  setInterval(outdate, REFRESH_MS);
  // A browser allows six connections to a server, so a tab that nobody sees gives its stream up.
  document.addEventListener("visibilitychange", () => document.hidden && control?.abort());
  while (ui.connection !== "expired") {
    if (document.hidden) {
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    }
    await listen((control = new AbortController())).catch(() => {});
    if (document.hidden || ui.connection === "expired") continue;
    connection("lost");
    await new Promise((later) => setTimeout(later, RETRY_MS));
  }
}
