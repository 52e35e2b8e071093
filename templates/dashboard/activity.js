// What happened: the channel of commits.

import { read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { register } from "registry.js";
import { thisGoal } from "state.js";
import { clock, t } from "words.js";

const PAGE = 30;
const OWN_ID = /\b((?:todo|gate|run)-[0-9a-z]{12}:?)/;
const day = (event) => clock(event.time, { dateStyle: "full" });

export function activityView() {
  const { events, matched_count } = read("dashboard channel", { ...thisGoal(), limit: part.limit(PAGE) });
  const lines = events.map((event, at) => [(!at || day(event) !== day(events[at - 1])) && h("li.day", day(event)), message(event)]);
  return [h("ol.card.channel", lines), part.more(events.length, matched_count)];
}

function message(event) {
  const telling = event.changes.filter((each) => !each.path.includes("/leases/")); // the subject says what became of a lease
  const fields = telling.flatMap((each) => each.fields.map(({ field, before, after }) => [field, [before, after]])).filter(([name]) => !name.endsWith("_at"));
  return h("li.message", { key: event.revision }, part.avatar(event.actor || "?"),
    h("div.grow",
      h("p.row.small", h("strong", event.actor), event.role === "operator" && part.badge("operator"), !event.operation && part.badge("by_hand"),
        h("span.muted", part.when(event.time)), h("code.end", part.short(event.revision))),
      h("p", event.subject.split(OWN_ID).map((piece, at) => (at % 2 ? h("span.id", piece) : piece))),
      fields.length > 0 && h("ul.row.small", fields.slice(0, 4).map(([name, pair]) => part.change(name, ...pair)))));
}

register({ name: "channel", title: () => t("Channel"), scope: "goal", order: 50, saved: true, draw: activityView });
