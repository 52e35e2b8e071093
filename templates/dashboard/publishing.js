// A pull request: all that would be published, and then the button that does it. `saw` names the work and its commit.

import { call } from "api.js";
import { h } from "dom.js";
import * as part from "parts.js";
import { focusOn, remember, ui } from "state.js";
import { t } from "words.js";
import { write } from "writes.js";

const stepOf = (saw) => `pull request ${saw.commit}`;

export function previewButton(saw, blocked) {
  const rehearse = async () => {
    remember({ [stepOf(saw)]: await call("POST", "work pr", { ...saw, preview: true }).catch((error) => ({ error })) });
    focusOn("#request");
  };
  return h("button", { disabled: blocked, onclick: rehearse }, t("Pull request…"));
}

export function pullRequest(saw, blocked) {
  const step = ui.local[stepOf(saw)];
  const drawn = () => (step.error ? part.problem(step.error) : step.dry_run ? preview(step, saw, blocked) : opened(step.url));
  return step && h("div.stack.close", { key: "request", id: "request", tabindex: -1 }, drawn());
}

const opened = (url) => h("p.banner.good", part.icon("check"), h("a", { href: /^https?:/.test(url) && url, target: "_blank", rel: "noopener noreferrer" }, url));

function preview(request, saw, blocked) {
  const publish = async () => {
    const done = (answer) => (answer.created ? t("Pull request opened") : t("Pull request updated"));
    const published = await write("work pr", saw, { about: request.title, done });
    if (published) focusOn("#request", remember({ [stepOf(saw)]: published }));
  };
  const commit = (each) => h("li.small", h("code", part.short(each.commit)), " ", each.author, h("p.text", each.message), h("p.muted", each.files.join(", ")));
  return [
    h("strong", request.title),
    h("p.small", t("This publishes to {0}, for a merge into {1}:", request.repository, request.base)),
    h("div.excerpt", { tabindex: 0, role: "group", "aria-label": t("Preview") }, h("p.text.small", request.body), h("ul.rows", request.commits.map(commit))),
    h("p.small.muted", t("A run then repairs its failing checks and answers its reviewers, in paid turns.")),
    h("button.primary", { disabled: blocked, onclick: publish }, t("Push and open it")),
  ];
}
