// The capability editor: preview a change, apply it, and read back what the state now says.

import { call, mayAct, mayWrite, read } from "api.js";
import { h } from "dom.js";
import { checkbox, draftOf, form, input } from "drafts.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { sight } from "seen.js";
import { remember, route, thisGoal, ui } from "state.js";
import { toast } from "toasts.js";
import { t, term } from "words.js";
import { write } from "writes.js";

const PHASES = ["before_plan", "before_delegate", "after_delegate_result"];

register({ name: "capabilities", title: () => t("Capabilities"), scope: "goal", order: 90, draw: capabilitiesView });

function capabilitiesView() {
  const listed = read("capability list", { ...thisGoal(), limit: 0 });
  return h("div.columns",
    h("div.stack", part.heading(t("Capabilities"), listed.matched_count), listed.capabilities.map((each) => capability(each, listed.revision))),
    h("div.stack",
      h("h2", t("Context phases")),
      h("p.muted", t("These phases are supported: guidance is offered to the coordinator at each. That is not proof that a model read it.")),
      PHASES.map((phase, at) => h("article.card", { "data-phase": phase }, part.guarded(() => context(phase, at + 1))))));
}

const valuesOf = (card) => ({ enabled: card.enabled, ...Object.fromEntries(card.settings.map((each) => [each.name, each.value ?? ""])) });

function capability(card, revision) {
  const id = card.capability_id;
  const draft = draftOf(`capability ${id}`);
  const editing = draft.values.editing && mayAct();
  const applied = ui.local[`applied ${id}`];
  return h("article.card.tight", { key: id, "data-capability": id, "data-focus": id, tabindex: -1 },
    h("div.row", h("h3", id), card.enabled ? part.badge("active", t("On")) : part.badge("off"), !card.available && part.badge("blocked", t("Not installed")),
      mayAct() && !editing && h("button.end.slim", { "aria-label": t("Edit {0}", id), onclick: () => draft.set({ editing: true }) }, t("Edit"))),
    h("p.muted", part.sentenceOf(card.summary)),
    applied && !editing && readBack(card, revision, applied),
    editing ? settings(card, revision, draft) : card.enabled && stored(card));
}

const stored = (card) => h("ul.row.small", card.settings.filter((each) => each.value).map((each) => h("li", h("code", `${each.name}=${each.value}`))));

/** The write that the draft asks for. */
function requested(card, { values }) {
  const args = { project: route.project, goal_id: route.goal, capability_id: card.capability_id };
  if (!(values.enabled ?? card.enabled)) return ["capability disable", args];
  const edited = card.settings.filter(({ name, value }) => (values[`set.${name}`] ?? value ?? "") !== (value ?? ""));
  return ["capability enable", { ...args, settings: edited.map(({ name }) => `${name}=${values[`set.${name}`]}`) }];
}

function settings(card, revision, draft) {
  const id = card.capability_id;
  const [operation, args] = requested(card, draft);
  // What was previewed is what is applied: any edit, here or elsewhere, asks for a new preview.
  const basis = JSON.stringify([operation, args, valuesOf(card)]);
  const previewed = ui.local[`preview ${id}`]?.basis === basis && ui.local[`preview ${id}`];
  const preview = () => call("POST", operation, { ...args, dry_run: true }).then(
    (answer) => remember({ [`preview ${id}`]: { basis, answer, saw: sight(answer.revision, { [route.goal]: {} }) } }),
    (error) => toast({ about: id, error }));
  const apply = async () => {
    const answer = await write(operation, args, { about: id, done: t("Applied"), saw: previewed?.saw, draft });
    remember({ [`preview ${id}`]: null, [`applied ${id}`]: answer && { answer, before: revision } });
  };
  const setting = ({ name, value, help }) =>
    h("label.field", h("strong", name), input(draft, `set.${name}`, name, { value: value ?? "", placeholder: null }), h("span.small.muted", part.sentenceOf(help)));
  return form(".stack", { key: "form" }, (verb) => (verb === "apply" ? apply() : preview()),
    checkbox(draft, "enabled", t("On for this goal"), card.enabled),
    card.settings.length > 0 && h("div.settings", card.settings.map(setting)),
    h("div.row", { key: "buttons" },
      mayWrite() && h("button", { value: "preview" }, t("Preview")),
      h("button.primary", { value: "apply", disabled: mayWrite() && !previewed?.answer?.would_change }, t("Apply")),
      h("button.quiet", { type: "button", onclick: draft.clear }, t("Cancel"))),
    previewed && effects(card, previewed.answer));
}

function effects(card, answer) {
  const [before, after] = [card, answer.capability].map(valuesOf);
  const changes = Object.keys(after).filter((name) => after[name] !== before[name]).map((name) => part.change(name, before[name], after[name]));
  return h("div.diff", { key: "preview", role: "status" },
    h("strong", answer.would_change ? t("Preview: nothing is written yet") : t("Nothing would change.")),
    h("ul.row", changes),
    answer.also_enabled?.map((other) => h("p", part.prose(t("It needs `{0}`, which is turned on too.", other)))));
}

/** Judged on a fresh read of the state, and not on the write's own word. */
function readBack(card, revision, { answer, before }) {
  const same = JSON.stringify(valuesOf(card)) === JSON.stringify(valuesOf(answer.capability));
  if (revision === before) return h("p.muted", t("Reading back…"));
  return h("p.holds", { class: same ? "good" : "warn" }, part.icon(same ? "check" : "alert"),
    h("span", part.prose(same ? t("Read back at commit `{0}`: it matches the preview.", part.short(revision)) : t("It has changed again since."))));
}

function context(phase, position) {
  const found = read("agent-context", { ...thisGoal(), phase }).agent_context;
  const said = (each) => h("li", h("code", each.provider_id), each.guidance.map((line) => h("p.small.muted", { lang: "en" }, line)));
  return [
    h("div.row", h("h3", `${position}. ${term(phase)}`), h("span.end", found ? part.badge("active", t("Offered")) : part.badge("off"))),
    found && h("ul.rows", found.contributions.map(said), found.failures.map((each) => h("li", h("code", each.provider_id), " ", part.badge("blocked", term(each.code))))),
  ];
}
