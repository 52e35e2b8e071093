"""The only package that talks to git, through the git program or through libgit2.

Importing libgit2's bindings takes tens of milliseconds. So only `library` imports them, and nothing
that a hook, a cached read or a plain write calls may load that module.
"""

from loopx.git.repo import STATE_BRANCH, STATE_REF, Repo, neutral_env, read_text, run

__all__ = ["STATE_BRANCH", "STATE_REF", "Repo", "neutral_env", "read_text", "run"]
