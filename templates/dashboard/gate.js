// A question on the first screen, and its answer.

import { mayAct, mayWrite, peek } from "api.js";
import { h } from "dom.js";
import { draftOf, form, noDefault, textarea } from "drafts.js";
import * as part from "parts.js";
import { extensions } from "registry.js";
import { changedNote, seen } from "seen.js";
import { t, term } from "words.js";
import { rollBack } from "undo.js";
import { write } from "writes.js";

const READ_FIELDS = ["question", "options", "blocks", "blocks_agents", "decision_scopes", "decision", "reason"];
const SHOWN_HELD = 4;

const draftFor = (project, gate) => draftOf(`answer ${gate.gate_id}`, { project, goal: gate.goal_id });

/** A decision holds for a todo as it was worded, so that counts as read too. */
export const wordingOf = ({ title, wording }) => ({ title, description: wording, acceptance: wording });

export function gateCard(project, gate, revision) {
  const draft = draftFor(project, gate);
  const shown = { [gate.gate_id]: Object.fromEntries(READ_FIELDS.map((name) => [name, gate[name]])) };
  for (const todo of gate.held.slice(0, SHOWN_HELD)) if (gate.blocks.includes(todo.todo_id)) shown[todo.todo_id] = wordingOf(todo);
  const saw = seen(gate.gate_id, revision, shown, { project, draft });
  const asked = saw.shown[gate.gate_id].question;
  const deferred = gate.decision === "defer";
  return [
    part.origin(project, gate.goal_id, part.badge(deferred ? "deferred" : "gate", deferred ? t("Deferred") : t("Question")), gate.asked_by, gate.created_at),
    changedNote(saw, asked !== gate.question && h("ul", part.change("question", asked, gate.question, gate.gate_id))),
    question(gate),
    part.whole(`reason ${gate.gate_id}`, gate.reason, h("p.muted.text", gate.reason)),
    h("div.holds", part.icon("lock"), held(project, gate)),
    extensions("gate", gate, project),
    mayAct() ? answerForm(project, gate, draft, saw) : h("div.row", gate.options.map((each) => h("span.choice", each))),
    !mayWrite() && part.command(part.inProject(project, approval(gate, draft))),
  ];
}

/** Never folded: nobody should approve what they have not been shown. */
function question(gate) {
  const asked = part.reworded(gate.question);
  const [, first, rest] = asked.match(/^(.{0,300}$|.{0,300}?[.?!。？！](?=\s))?\s*([^]*)$/m) ?? [];
  const leads = first && asked.startsWith(first);
  return leads ? [h("h3.text", first), rest && h("p.text", rest)] : h("p.text.question", asked);
}

function held(project, gate) {
  if (gate.goal_wide) return h("p", t("Holds the whole goal"));
  const list = (todos) => h("ul",
    gate.blocks_agents.map((agent) => h("li", t("All work of {0}", agent))),
    gate.decision_scopes.map((scope) => h("li", t("Work in the scope {0}", scope))),
    todos.map((todo) => h("li", part.todoLink(todo, todo.title, project))));
  if (gate.held_count <= SHOWN_HELD) return list(gate.held);
  return part.unfolding(`held ${gate.gate_id}`, list(gate.held.slice(0, SHOWN_HELD)), [list(gate.held), part.more(gate.held.length, gate.held_count)]);
}

/** The option and the text both reach the agent, and either alone is an answer. */
function answerOf(gate, { choice, text }) {
  return [gate.options.includes(choice) && choice, text?.trim()].filter(Boolean).join("\n");
}

function approval(gate, draft) {
  const answer = answerOf(gate, draft.values);
  const quoted = answer ? part.shellWord(answer) : gate.options.length > 0 && "TEXT";
  return `loopx gate approve ${gate.gate_id} --goal-id ${gate.goal_id}${quoted ? ` --answer ${quoted}` : ""}`;
}

function answerForm(project, gate, draft, saw) {
  const { choice = "", text } = draft.values;
  const decide = (verb) => {
    const done = { approve: t("Approved"), reject: t("Rejected"), defer: t("Deferred") }[verb];
    const said = verb === "approve" ? { answer: answerOf(gate, draft.values) } : { answer: answerOf(gate, { choice }), reason: text?.trim() };
    const undo = (answer) => rollBack(project, part.reworded(gate.question), answer);
    write(`gate ${verb}`, { project, goal_id: gate.goal_id, gate_id: gate.gate_id, ...said }, { about: part.reworded(gate.question), done, saw, draft, undo });
  };
  const option = (value, label) =>
    h("label.choice", { key: value }, h("input", { type: "radio", name: "choice", checked: choice === value && "choice" in draft.values, oninput: () => draft.set({ choice: value }) }), label);
  const choices = gate.options.length > 0 && h("div.row", { role: "radiogroup", "aria-label": t("Choices") },
    gate.options.map((value) => option(value, value)), option("", t("None of these")));
  const label = choices ? t("A condition, a reason, or an answer of your own") : t("Answer or reason (optional)");
  return form(".stack", { key: "answer" }, decide, noDefault(), choices,
    h("div.row.answer",
      textarea(draft, "text", label, { class: "grow line", rows: 1 }),
      mayWrite() && [h("button.primary", { value: "approve" }, t("Approve")), h("button", { value: "reject" }, t("Reject")), h("button", { value: "defer" }, t("Defer"))]));
}

/** A question that no longer waits: who decided what. */
export function decidedCard(project, asked) {
  const gate = peek("dashboard gate", { project, goal_id: asked.goal_id, gate_id: asked.gate_id })?.gate;
  const decided = gate && gate.status !== "open";
  const unsent = answerOf(asked, draftFor(project, asked).values);
  return [
    part.origin(project, asked.goal_id, decided ? part.badge(gate.status) : part.badge("gone", t("No longer waits")), null, gate?.decided_at),
    question(asked),
    decided && gate.decided_by && h("p", h("strong", t("{0} by {1}", term(gate.status), gate.decided_by))),
    decided && [gate.answer, gate.reason].map((text, at) => part.whole(`said ${at} ${gate.gate_id}`, text)),
    unsent && h("p.muted.text", t("You had typed: {0}", unsent)),
  ];
}
