// Taking writes back, by the same rollback as on the command line.

import { call, Failure } from "api.js";
import { toast } from "toasts.js";
import { t } from "words.js";
import { write } from "writes.js";

/** Undo the writes that gave these answers, last first. It stops at one that later changes overlap. */
export async function rollBack(project, about, ...answers) {
  for (const answer of answers.toReversed().filter((each) => each.changed || each.replayed)) {
    const asked = { project, revision: answer.revision };
    try {
      // A plan that cannot be applied would wait in the inbox, so it is tried first.
      const { conflicts } = await call("POST", "rollback plan", { ...asked, dry_run: true });
      if (conflicts.length) throw new Failure({ code: "rollback_overlap", message: conflicts[0] });
    } catch (error) {
      return toast({ about, error });
    }
    const planned = await write("rollback plan", asked, { about });
    const how = { about, done: answer === answers[0] && t("Undone"), concerns: JSON.stringify(answer) };
    if (!planned || !(await write("rollback apply", { project, packet_id: planned.packet.packet_id }, how))) return;
  }
}
