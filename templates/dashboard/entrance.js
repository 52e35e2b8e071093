// How to get in, for a browser whose token is missing or is from an earlier start of the server.

import { h } from "dom.js";
import * as part from "parts.js";
import { remember, ui } from "state.js";
import { useToken } from "token.js";
import { t } from "words.js";

export function entrance() {
  // Not a draft, which would keep the token in the browser's storage before the server had accepted it.
  const onsubmit = (event) => {
    event.preventDefault();
    const pasted = event.target.elements.link.value.trim();
    remember({ tried: true });
    useToken(pasted.match(/token=(\w+)/)?.[1] ?? pasted);
  };
  return h("section.card.stack.entrance", { key: "entrance", role: "alert" },
    h("h1", t("Open the new link")),
    h("p", part.prose(t("`loopx serve` prints a new link each time it starts. Open it in this browser, or paste it here, and this page carries on where it was."))),
    h("form.row", { onsubmit },
      h("input.grow", { name: "link", type: "password", required: true, autocomplete: "off", "aria-label": t("The link"), placeholder: t("The link") }),
      h("button.primary", t("Enter"))),
    ui.local.tried && h("p.muted", t("The server did not accept that link.")),
    h("p.muted", part.prose(t("If it runs as a service, `loopx service status` shows the link."))));
}
