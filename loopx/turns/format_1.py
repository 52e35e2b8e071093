"""Going on with a turn that a release of state format 1 left in its journal."""

from typing import Any

from loopx.git import Repo, history
from loopx.work import branch


def updated_fields(repo: Repo, saved: dict[str, Any]) -> dict[str, Any]:
    """The fields of such a journal that today's driver would have set differently.

    Those releases landed work while judging it. Today it is submitted, and the queue recognises a
    commit that is on the branch already by its turn's id.
    """
    if saved["action"] != "deliver" or saved["step"] in ("started", "answered"):
        return {}
    work = saved["work"]
    if work and saved["step"] == "captured":  # a validator's rewrite reached the kept ref before the journal
        work = repo.ref(branch.kept(saved["goal_id"], saved["todo_id"])) or work
    updated = {"work": work, "blameless": bool(saved.get("overtaken") or saved.get("unstartable"))}
    if work and repo.resolve(f"{work}^{{commit}}"):
        updated["paths"] = history.changed_paths(repo, saved["base"], work)
    if saved["step"] == "judged" and (saved["kind"] == "validated_completion" or saved.get("sign_off")):
        updated.update(kind="validated_completion", reason=None, submits=True)
    return updated
