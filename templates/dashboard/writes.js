// Every write goes through this queue: one at a time, in order, and once however often it is retried.

import { call, refreshed } from "api.js";
import { redraw } from "state.js";
import { dismiss, toast } from "toasts.js";
import { t } from "words.js";

const UNANSWERED = ["offline", "internal_error", "unauthorized"];
const queued = new Map();
const unanswered = new Map(); // a write that may have happened keeps its key, so that a repeat is the same write
const commits = []; // of this page's writes, in order, each with its project
const unshown = new Set(); // writes that are sent, and whose outcome the page has not read yet
let shown = 0;
let last = Promise.resolve();

export const writing = () => queued.size > 0;
export const shownWrites = () => shown;

/** Whether such a write is about this record, given by its id or its path, or by the noun of its commands. */
export function beingWritten(record) {
  const id = record.replace(/.*\/|\.\w+$/g, "");
  return [...unshown].some((job) => job.operation.startsWith(`${id} `) || `${job.request} ${job.concerns}`.includes(JSON.stringify(id)));
}

addEventListener("beforeunload", (event) => writing() && event.preventDefault());

/**
 * Queue a write. Resolves to its answer, or to null if it failed; a toast says which.
 *
 * about     names the subject: a title or a question.
 * done      says what happened: a phrase, or a function of the answer. A step on the way to another has none.
 * saw       is what the reader saw of the record, from `seen`.
 * draft     is emptied now, and filled again if the write fails.
 * undo      is a function of the answer that takes the write back, and `open` one that shows what it made.
 * concerns  is JSON with the ids of records that it changes, if its arguments lack them.
 */
export function write(operation, args, how) {
  const request = JSON.stringify([operation, args]);
  if (queued.has(request)) return queued.get(request); // a double click
  const job = { operation, args, request, ...how, typed: how.draft?.values };
  job.draft?.clear();
  job.id = toast({ about: job.about, text: t("Saving…"), waiting: true, stays: true });
  last = last.then(() => send(job)).catch(reportError).finally(() => redraw(queued.delete(request)));
  queued.set(request, last);
  return last;
}

async function send(job) {
  const { operation, args, request, saw } = job;
  const earlier = unanswered.get(request);
  if (earlier) dismiss(earlier.id);
  unanswered.delete(request);
  job.key = earlier?.key ?? crypto.randomUUID();
  unshown.add(job);
  try {
    const answer = await call("POST", operation, { ...args, ...condition(saw, args.project) }, { "Idempotency-Key": job.key });
    if (answer.revision && (answer.changed || answer.replayed)) commits.push({ project: args.project, revision: answer.revision });
    succeeded(job, answer);
    return answer;
  } catch (error) {
    unshown.delete(job);
    failed(job, error);
    return null;
  } finally {
    const made = commits.length;
    refreshed(args.project).then(() => {
      shown = Math.max(shown, made);
      unshown.delete(job);
    });
  }
}

function condition(saw, project) {
  if (!saw) return null;
  const own = commits.slice(saw.since).filter((commit) => commit.project === project).map((commit) => commit.revision);
  const fields = Object.entries(saw.shown).map(([record, values]) => [record, Object.keys(values)]);
  return { if_revision: saw.revision, seen: { fields: Object.fromEntries(fields), own_writes: own } };
}

function succeeded({ id, about, done, undo, open }, answer) {
  if (!done) return dismiss(id);
  const offered = answer.changed || answer.replayed ? [[t("Open it"), open], [t("Undo"), undo]].filter(([, act]) => act) : [];
  const actions = offered.map(([label, act]) => [label, () => act(answer)]);
  toast({ about, text: typeof done === "function" ? done(answer) : done, answer, actions }, id);
}

function failed(job, error) {
  const { operation, args, about, done, saw, undo, open, draft, typed } = job;
  const restored = draft && !Object.values(draft.values).some(Boolean);
  if (restored) draft.set(typed);
  if (saw && error.code === "stale_revision") saw.refused = true;
  if (UNANSWERED.includes(error.code)) unanswered.set(job.request, job);
  // If more has been typed since, what was sent is only in this toast.
  const stays = Boolean(draft && !restored);
  const again = () => write(operation, args, { about, done, saw, undo, open, draft: restored && JSON.stringify(draft.values) === JSON.stringify(typed) ? draft : null });
  toast({ about, error, stays, actions: stays || UNANSWERED.includes(error.code) ? [[t("Try again"), again]] : [] }, job.id);
}
