// The capability editor: preview a change, apply it, and read back what the state now says.

import { mayWrite, read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { remember, route, thisGoal, ui } from "state.js";
import { t, term } from "words.js";
import { write as queue } from "writes.js";

const write = (operation, args, done) => queue(operation, args, { about: operation, done });

const PHASES = ["before_plan", "before_delegate", "after_delegate_result"];

export function capabilitiesView() {
  const listed = read("capability list", { ...thisGoal(), limit: 0 });
  return h("div.columns",
    h("div.stack", part.heading(t("Capabilities"), listed.matched_count), listed.capabilities.map((each) => editor(each, listed.revision))),
    h("div.stack",
      h("h2", t("Context phases")),
      h("p.muted", t("These phases are supported: guidance is offered to the coordinator at each. That is not proof that a model read it.")),
      PHASES.map((phase, at) => h("article.card", { "data-phase": phase }, part.guarded(() => context(phase, at + 1))))));
}

const valuesOf = (card) => ({ enabled: card.enabled, ...Object.fromEntries(card.settings.map((each) => [each.name, each.value ?? ""])) });

function editor(card, revision) {
  const id = card.capability_id;
  const step = ui.local.editing?.id === id ? ui.local.editing : null;
  const edit = () => remember({ editing: { id } });
  return h("article.card.tight", { key: id, "data-capability": id },
    h("div.row", h("h3", id), card.enabled ? part.badge("active", t("On")) : part.badge("off"), !card.available && part.badge("blocked", t("Not installed")),
      mayWrite() && (!step || step.applied) && h("button.end.slim", { "aria-label": t("Edit {0}", id), onclick: edit }, t("Edit"))),
    h("p.muted", part.prose(card.summary)),
    step?.applied && readBack(card, revision, step),
    step && !step.applied && mayWrite() ? settings(card, revision, step) : card.enabled && stored(card));
}

const stored = (card) => h("ul.row.small", card.settings.filter((each) => each.value).map((each) => h("li", h("code", `${each.name}=${each.value}`))));

function settings(card, revision, step) {
  const act = async (verb, { enabled, ...fields }) => {
    const changed = card.settings.filter((each) => (fields[`set.${each.name}`] ?? "") !== (each.value ?? ""));
    const [operation, args] = enabled
      ? ["capability enable", { settings: changed.map((each) => `${each.name}=${fields[`set.${each.name}`]}`) }]
      : ["capability disable", {}];
    const call = { project: route.project, goal_id: route.goal, capability_id: step.id, if_revision: verb === "apply" ? step.preview.revision : null, dry_run: verb !== "apply" };
    const answer = await write(operation, { ...call, ...args }, t("Applied"));
    remember({ editing: { id: step.id, ...(verb === "apply" ? { applied: answer, before: revision } : { preview: answer }) } });
  };
  const input = (each) =>
    h("label", h("strong", each.name), h("input", { name: `set.${each.name}`, mounted: (box) => (box.value = each.value ?? ""), autocomplete: "off" }), h("span.small.muted", each.help));
  // What was previewed is what is applied: any edit asks for a new preview.
  const oninput = () => step.preview && remember({ editing: { ...step, preview: null } });
  return part.form(".stack", { key: "form", oninput }, act,
    h("label.switch", h("input", { type: "checkbox", name: "enabled", mounted: (box) => (box.checked = card.enabled) }), t("On for this goal")),
    card.settings.length > 0 && h("div.settings", card.settings.map(input)),
    step.preview && preview(card, step.preview),
    h("div.row", { key: "buttons" },
      h("button", { value: "preview" }, t("Preview")),
      h("button.primary", { value: "apply", disabled: !step.preview?.would_change }, t("Apply")),
      h("button.quiet", { type: "button", onclick: () => remember({ editing: null }) }, t("Cancel"))));
}

function preview(card, answer) {
  const [before, after] = [card, answer.capability].map(valuesOf);
  const changes = Object.keys(after).filter((name) => after[name] !== before[name]).map((name) => part.change(name, before[name], after[name]));
  return h("div.diff", { key: "preview", role: "status" }, h("strong", answer.would_change ? t("Preview: nothing is written yet") : t("Nothing would change.")), h("ul.row", changes));
}

/** Judged on a fresh read of the state, and not on the write's own word. */
function readBack(card, revision, { applied, before }) {
  const same = JSON.stringify(valuesOf(card)) === JSON.stringify(valuesOf(applied.capability));
  if (revision === before) return h("p.muted", t("Reading back…"));
  return h("p.holds", { class: same ? "good" : "warn" }, part.icon(same ? "check" : "alert"),
    h("span", part.prose(same ? t("Read back at commit `{0}`: it matches the preview.", part.short(revision)) : t("It has changed again since."))));
}

function context(phase, position) {
  const found = read("agent-context", { ...thisGoal(), phase }).agent_context;
  const said = (each) => h("li", h("code", each.provider_id), each.guidance.map((line) => h("p.small.muted", line)));
  return [
    h("div.row", h("h3", `${position}. ${term(phase)}`), h("span.end", found ? part.badge("active", t("Offered")) : part.badge("off"))),
    found && h("ul.rows", found.contributions.map(said), found.failures.map((each) => h("li", h("code", each.provider_id), " ", part.badge("blocked", term(each.code))))),
  ];
}

register({ name: "capabilities", title: () => t("Capabilities"), scope: "goal", order: 90, draw: capabilitiesView });
