// Reading from the server, or, in a saved page, from the answers that were recorded in it.

import { redraw, route, ui } from "state.js";
import { anotherToken, authorization, shareToken } from "token.js";

export const recorded = JSON.parse(document.getElementById("recorded").textContent);
/** The todos and gates that responses have mentioned, by id. */
export const titles = new Map(Object.entries(recorded?.titles ?? {}));
export const LOADING = Symbol("loading");

const RETRY_MS = 1000;
const SILENCE_MS = 25_000; // the server speaks at least every ten seconds
const REFRESH_MS = 30_000; // leases and quota windows change with no commit
const slots = new Map();
const kinds = new Map();

export class Failure extends Error {
  constructor({ code, message, hint }, command) {
    super(message);
    Object.assign(this, { code, hint, command });
  }
}

/** One request. Views use `read` and `write`, and this only for a dry run. */
export async function call(method, operation, args, extraHeaders) {
  const given = Object.entries(args).filter(([, value]) => value != null && value !== "");
  const path = `/api/${operation.replaceAll(" ", "/")}`;
  const headers = { ...authorization(), "Loopx-Page": "1", ...extraHeaders };
  let answer;
  try {
    const sent = method === "GET"
      ? fetch(`${path}?${new URLSearchParams(given.flatMap(([name, value]) => [value].flat().map((each) => [name, each])))}`, { headers })
      : fetch(path, { method, headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(Object.fromEntries(given)) });
    answer = await (await sent).json();
  } catch {
    throw new Failure({ code: "offline", message: "The server did not answer.", hint: "Check that `loopx serve` is running." });
  }
  for (const [id, known] of Object.entries(answer.titles ?? {})) titles.set(id, { ...known, project: args.project });
  if (answer.error) throw new Failure(answer.error, answer.command);
  return answer;
}

/**
 * The latest answer to a read, at once. A newer one is fetched if need be, and drawn when it comes.
 * Throws LOADING before the first, and a Failure if the latest failed.
 * What changes with no commit is read again `every` so many milliseconds, for as long as it is drawn.
 */
export function read(operation, args = {}, { every } = {}) {
  if (recorded) return recorded.answers[[operation, args.goal_id].filter(Boolean).join(" of ")];
  // Reads that differ only in these are kin. They load one at a time, so typing or dragging the slider queues
  // nothing. While one is on its way the last answer stays up, unless that is of another revision.
  const { at, limit, search, text, ...subject } = args;
  const kin = entry(kinds, [operation, subject], {});
  const slot = entry(slots, [operation, args], { project: args.project, fixed: Boolean(at) });
  if (!slot.fresh && !kin.pending) kin.pending = load(slot, kin, operation, args, every);
  if (slot.error) throw slot.error;
  const answer = slot.answer ?? (kin.at === at && kin.answer);
  if (!answer) throw LOADING;
  return answer;
}

function entry(map, parts, blank) {
  const key = JSON.stringify(parts);
  return map.get(key) ?? map.set(key, blank).get(key);
}

async function load(slot, kin, operation, args, every) {
  slot.fresh = true;
  kin.polling = Boolean(every && slot.answer);
  try {
    const answer = await call("GET", operation, args);
    // An equal answer stays the same object, which spares `memo` its work.
    if (JSON.stringify(answer) !== JSON.stringify(slot.answer)) slot.answer = answer;
    Object.assign(kin, { answer: slot.answer, at: args.at });
    slot.error = null;
  } catch (error) {
    // When the server is gone a banner says so, and what was last seen stays up.
    if (!slot.answer || !["offline", "unauthorized"].includes(error.code)) slot.error = error;
  }
  kin.pending = null;
  clearTimeout(slot.timer);
  if (every) slot.timer = setTimeout(() => redraw((slot.fresh = document.hidden)), every);
  redraw();
}

/** Like `read`, but null while there is no answer: for a part whose failure is shown elsewhere. */
export function peek(operation, args, options) {
  try {
    return read(operation, args, options);
  } catch {
    return null;
  }
}

export const loading = () => [...kinds.values()].some((kin) => kin.pending && !kin.polling);
export const rights = () => peek("server") ?? {};

/** Whether to draw controls. A server that takes no writes answers each with the command to paste. */
export const mayAct = () => !recorded && !route.at;
export const mayWrite = () => Boolean(mayAct() && rights().allow_writes && rights().operator);

function outdate(project) {
  for (const [key, slot] of slots) {
    if (!project && !slot.fresh && !loading()) slots.delete(key); // nothing on screen has asked for it again
    if (!project || !slot.project || (slot.project === project && (!slot.fixed || slot.error))) slot.fresh = false;
  }
  redraw();
}

/** Read a project again. Resolves once what is on screen is at least as new as this call. */
export async function refreshed(project) {
  outdate(project);
  // The first round ends the reads that were already on their way.
  for (let round = 0; round < 2; round += 1) {
    await new Promise((drawn) => setTimeout(drawn));
    await Promise.all([...kinds.values()].map((kin) => kin.pending));
  }
}

function connection(state) {
  ui.connection = state;
  redraw();
}

/** EventSource cannot send a header, so the stream is read by hand. */
async function listen(control) {
  const response = await fetch("/api/events", { headers: authorization(), signal: control.signal });
  if (response.status === 401) return connection("expired");
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => control.abort(), SILENCE_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    if (ui.connection !== "live") connection("live", shareToken());
    for (const line of lines) if (line.startsWith("data: ")) outdate(JSON.parse(line.slice(6)).project);
  }
}

const next = (target, event) => new Promise((happened) => target.addEventListener(event, happened, { once: true }));

/** Follow the server for as long as the page is open. */
export async function follow() {
  let control;
  setInterval(outdate, REFRESH_MS);
  // A browser allows six connections to a server, so a tab that nobody sees gives its stream up.
  document.addEventListener("visibilitychange", () => document.hidden && control?.abort());
  for (;;) {
    if (document.hidden) await next(document, "visibilitychange");
    await listen((control = new AbortController())).catch(() => {});
    if (ui.connection === "expired") {
      await anotherToken();
      connection("connecting");
      outdate();
    } else if (!document.hidden) {
      connection("lost");
      await new Promise((later) => setTimeout(later, RETRY_MS));
    }
  }
}
