// One todo in full, in a panel beside whichever view is open.

import { read } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { here, route, thisGoal } from "state.js";
import { t, term } from "words.js";

const FACTS = ["role", "action_kind", "labels", "write_scopes", "resume_when", "cadence", "reason", "evidence", "commit"];
const LINKS = ["parent", "depends_on", "successors", "superseded_by"];

export function todoPanel() {
  const onkeydown = ({ key }) => key === "Escape" && location.assign(here({ todo: null }));
  return h("aside.panel", { id: "detail", key: "panel", tabindex: 0, "aria-label": t("Todo"), onkeydown },
    h("div.row.spread", h("code", route.todo), h("a.button.quiet", { href: here({ todo: null }), "aria-label": t("Close") }, part.icon("close"))),
    part.guarded(() => detail(read("todo show", { ...thisGoal(), todo_id: route.todo }))));
}

function detail({ todo, hold, lease, required_validators: validators }) {
  const set = (name) => todo[name]?.length > 0;
  const row = (name, value) => [h("dt", name), h("dd.text", value)];
  return [
    h("h2", todo.title),
    h("p.row", part.badge(todo.priority), part.badge(todo.status), todo.claimed_by && part.person(todo.claimed_by)),
    !todo.closed_at && h("p.holds", part.icon(hold ? "lock" : "check"), hold ? t("Cannot run: {0}", hold.reason) : t("An agent can run it now")),
    todo.description && h("p.text", todo.description),
    h("dl",
      FACTS.filter(set).map((name) => row(term(name), part.spelt(todo[name]))),
      LINKS.filter(set).map((name) => row(term(name), [todo[name]].flat().map((id) => h("p", part.todoLink({ todo_id: id }, id))))),
      validators.length > 0 && row(t("Validators"), validators.map((each) => h("p", h("code", each)))),
      lease?.status === "active" && row(t("Lease"), [lease.owner, " · ", t("ends"), " ", part.when(lease.expires_at)]),
      todo.created_at && row(t("Created"), part.when(todo.created_at))),
    todo.notes.length > 0 && [
      h("h3", t("Notes")),
      h("ul.rows", todo.notes.map((note) => h("li", h("p.row.small.muted", note.by, part.when(note.at)), h("p.text", note.text)))),
    ],
  ];
}
