"""From a clone to its forge."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from loopx import local
from loopx.forge import logins, repositories
from loopx.forge.gitea import Gitea
from loopx.forge.github import GitHub
from loopx.forge.gitlab import GitLab
from loopx.forge.interface import Forge
from loopx.forge.repositories import Repository
from loopx.git import Repo

if TYPE_CHECKING:
    from loopx.boundary.engine import Scanner

FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}


def connect(repo: Repo, remote: str | None = None, redact: Callable[[str], str] | None = None) -> Forge:
    """The forge behind a remote, or the project's own. Refuses with `no_forge` if the host is not known."""
    return connect_to(repo, repositories.of_remote(repo, remote), redact)


def connect_to(
    repo: Repo | None, repository: Repository, redact: Callable[[str], str] | None = None
) -> Forge:
    """`redact` is the session's, where there is one. The default knows the rules and the private terms."""
    folder = local.user_path("forge-cache")
    if repo:
        folder = local.clone_path(repo, "forge-cache")

    @cache
    def scanner() -> "Scanner":
        from loopx.boundary.engine import Scanner
        from loopx.boundary.terms import load_terms

        return Scanner(load_terms(repo))

    def scan(text: str) -> str:
        return scanner().redact(text)

    authorization = logins.authorization(repo, repository)
    return FORGES[repository.site.kind](repository, authorization, folder, redact or scan)
