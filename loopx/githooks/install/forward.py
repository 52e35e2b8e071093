"""A hooks folder of our own in front of one that is not ours to change: shared, tracked or generated.

`config` points git at it, and the user's `core.hooksPath` keeps its value. Each forwarder looks that
value up when it runs, which lets husky or the user change it later.
"""

from pathlib import Path

from loopx import local
from loopx.git import Repo, config
from loopx.githooks.install import scripts
from loopx.githooks.install.scripts import BEFORE, owner

ALWAYS_FORWARDED = (
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "pre-auto-gc",
    "post-rewrite",
    "sendemail-validate",
    "p4-changelist",
    "p4-prepare-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
)
RECEIVING = ("pre-receive", "update", "post-receive", "post-update", "proc-receive", "push-to-checkout")
# These slow git down or change what it does merely by existing.
FORWARDED_IF_USED = (*RECEIVING, "reference-transaction", "post-index-change")


def our_folder(repo: Repo) -> Path:
    return Path(local.clone_path(repo, "hooks"))


def their_folder(repo: Repo) -> Path:
    """The hooks folder that git would use without us. `hooks/forward.sh` finds it the same way."""
    values = config.get_all(repo, "core.hooksPath", "--type=path")
    paths = [path for path in values if not path.endswith("/loopx/hooks")]
    if paths and paths[-1]:
        return Path(repo.root, paths[-1])
    return scripts.default_folder(repo)


def not_forwarded(repo: Repo, theirs: Path) -> list[str]:
    """The user's hooks that nothing forwards to yet."""
    ours = our_folder(repo)
    return [name for name in FORWARDED_IF_USED if owner(theirs / name) and not owner(ours / name)]


def receives_pushes(repo: Repo) -> bool:
    return any(owner(our_folder(repo) / name) for name in RECEIVING)


def move_others_out(repo: Repo, theirs: Path) -> bool:
    """A tool that asks git where hooks go writes into our folder. Move its hooks to where they belong."""
    ours = our_folder(repo)
    changed = False
    for name in (*ALWAYS_FORWARDED, *FORWARDED_IF_USED):
        hook = ours / name
        if owner(hook) in (None, "loopx"):
            continue
        if theirs.resolve() == scripts.default_folder(repo):
            destination = theirs / name
        elif name in scripts.hook_names(repo):  # their folder may be tracked or shared
            destination = ours / (name + BEFORE)
        else:
            continue
        destination.parent.mkdir(exist_ok=True)
        if owner(destination) not in (None, "loopx", "lefthook"):
            scripts.set_aside(destination)
        hook.replace(destination)
        scripts.remove(ours / f"{name}.old")
        changed = True
    return changed


def install(repo: Repo, theirs: Path) -> bool:
    forwarder = scripts.render("forward.sh")
    used = [name for name in FORWARDED_IF_USED if owner(theirs / name)]
    files = dict.fromkeys((*ALWAYS_FORWARDED, *used), forwarder)
    for name in scripts.hook_names(repo):
        files[name] = scripts.render("installed.sh", name)
        files[name + BEFORE] = forwarder
    changed = False
    for name, text in files.items():
        path = our_folder(repo) / name
        if owner(path) in (None, "loopx"):
            changed |= scripts.write(path, text)
    return changed


def uninstall(repo: Repo) -> bool:
    return scripts.remove_folder(our_folder(repo))
