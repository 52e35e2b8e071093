// What happened: the commits of a goal, or of one record.

import { peek, read, recorded } from "api.js";
import { h } from "dom.js";
import { draftOf, input } from "drafts.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { here, remember, route, thisGoal, ui } from "state.js";
import { clock, t, term } from "words.js";

const PAGE = 30;
const MORE_CHANGES = 50;
const BOOKKEEPING = ["lease", "reservation", "spend"]; // the subject says what became of these
const day = (event) => clock(event.time, { dateStyle: "full" });

register({ name: "channel", title: () => t("Channel"), scope: "goal", order: 50, saved: true, draw: channelView });

function channelView() {
  const draft = draftOf("channel");
  const search = draft.values.search?.trim();
  return [
    route.item
      ? h("p.row", part.named(route.item), h("a.button.slim", { href: here({ item: null }) }, t("Show everything")))
      : !recorded && h("div.row", input(draft, "search", t("Search the channel"), { type: "search", class: "search" })),
    h("div.card.channel", part.guarded(() => history(route.item ? { record: route.item } : { search }, PAGE, "channel"))),
  ];
}

export function history(filter, page, list) {
  const { events, matched_count } = read("dashboard channel", { ...thisGoal(), ...filter, limit: part.limit(page, list) });
  if (!events.length) return h("p.muted.day", t("Nothing matches"));
  const dated = (event, at) => !filter.record && (!at || day(event) !== day(events[at - 1])) && h("li.day", { key: day(event) }, day(event));
  return [
    h("ol", { key: filter.search }, events.map((event, at) => [dated(event, at), message(event, filter.record)])),
    part.more(events.length, matched_count, list),
  ];
}

function message(event, record) {
  const wanted = ui.local[`changes ${event.revision}`];
  const { changes } = (wanted && peek("dashboard commit", { project: route.project, commit: event.revision, limit: wanted })?.event) || event;
  const showMore = () => remember({ [`changes ${event.revision}`]: changes.length + MORE_CHANGES });
  const telling = changes.filter((each) => !event.operation || !BOOKKEEPING.includes(each.kind));
  const rest = event.change_count - changes.length;
  const commit = h("code", part.short(event.revision));
  return h("li.message", { key: event.revision }, part.avatar(event.actor || "?"),
    h("div.grow",
      h("p.row.small", h("strong", event.actor), event.role === "operator" && part.badge("operator"), !event.operation && part.badge("by_hand"),
        h("span.muted", part.when(event.time)),
        recorded ? h("span.end", commit) : h("a.end", { href: here({ view: record ? route.view : null, at: event.revision }), title: t("Look back at this") }, commit)),
      h("p", event.operation ? part.sentenceOf(event.subject) : event.subject),
      telling.map((each) => changed(each, event, record)),
      rest > 0 && h("p.small.muted", t("and {0} more", rest), !recorded && h("button.quiet", { onclick: showMore }, t("Show more")))));
}

/** One record's change. It is named, unless the commit's subject has done so. */
function changed(entry, event, record) {
  const name = `${event.revision} ${entry.path}`;
  const isNamed = event.subject.includes(entry.id) || entry.id === record;
  const fields = fieldChanges(entry, name);
  const heading = (!isNamed || entry.kind === "submission") && h("p", recordName(entry));
  // All of a new record's fields would drown the rest.
  return h("div.small.changed", { key: name }, entry.action === "added" && fields ? part.unfolding(name, heading, [heading, fields], t("Details")) : [heading, fields]);
}

export const recordName = ({ action, kind, id }) => [
  h("span.muted", term(action), " · ", term(kind), " "),
  ["todo", "gate", "submission"].includes(kind) ? part.named(id) : h("span.id", id),
];

export function fieldChanges({ fields }, name) {
  const shown = fields.filter(({ field }) => !field.endsWith("_at") && field !== "goal_id");
  return shown.length > 0 && h("ul.row", shown.map(({ field, before, after }) => part.change(field, before, after, name)));
}
