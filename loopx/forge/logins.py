"""The login that the user already has for a forge. Each source is asked about that one host."""

import base64
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from loopx.errors import Unavailable
from loopx.forge import sites
from loopx.forge.repositories import Repository
from loopx.forge.sites import Site
from loopx.git import Repo, config, credentials, neutral_env

GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
GITLAB_TOKENS = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN")
GITEA_TOKENS = ("GITEA_TOKEN", "GITEA_SERVER_TOKEN", "FORGEJO_TOKEN")


def authorization(repo: Repo | None, repository: Repository) -> str:
    """The value of the `Authorization` header."""
    site = repository.site
    token = _from_variables(site) or _from_tool(site)
    if not token:
        login = next(_from_git(repo, repository), None)
        if not login:
            raise logged_out(site, f"There is no login for {site.host}.")
        if site.kind == "gitea":  # it takes a token or a password this way
            return f"Basic {base64.b64encode(os.fsencode(':'.join(login))).decode()}"
        token = login[1]
    if not re.fullmatch(r"[!-~]+", token):  # the HTTP library's own complaint would quote it
        raise logged_out(site, f"The token for {site.host} has a space or a character that is not ASCII.")
    return f"Bearer {token}"


def logged_out(site: Site, message: str) -> Unavailable:
    hints = {
        "github": f"Run `gh auth login --hostname {site.host}`, or set GH_TOKEN.",
        "gitlab": f"Run `glab auth login --hostname {site.host}`, or set GITLAB_TOKEN and GITLAB_HOST.",
        "gitea": f"Run `tea login add`, or set GITEA_TOKEN and GITEA_INSTANCE_URL={site.url}.",
    }
    if not is_github_cloud(site):
        hints["github"] = hints["github"].replace("GH_TOKEN", "GH_ENTERPRISE_TOKEN and GH_HOST")
    return Unavailable("forge_logged_out", message, hints[site.kind])


def is_github_cloud(site: Site) -> bool:
    return site.host in ("github.com", "github.localhost") or site.host.endswith(".ghe.com")


def _from_variables(site: Site) -> str:
    """A variable's token belongs to the host that the environment names, or else to the public service."""
    named = sites.from_variables(site.kind)
    workflow = sites.actions_site()
    cloud = workflow or sites.GITHUB
    if named and not workflow and is_github_cloud(named):
        cloud = named
    names: list[str] = []
    if site.kind == "github" and site == named and not is_github_cloud(site):
        names += ENTERPRISE_TOKENS
    if site.kind == "gitlab" and site == (named or sites.GITLAB):
        names += GITLAB_TOKENS
    if site.kind == "gitea" and site == (named or workflow):
        names += GITEA_TOKENS
    if site == cloud:
        names += GITHUB_TOKENS
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _without_tokens() -> dict[str, str]:
    """gh and glab, also as git's helpers, would give a variable's token for any host."""
    hidden = (*GITHUB_TOKENS, *ENTERPRISE_TOKENS, *GITLAB_TOKENS, *GITEA_TOKENS, "OAUTH_TOKEN")
    return {name: value for name, value in neutral_env().items() if name not in hidden}


def _from_tool(site: Site) -> str:
    env = _without_tokens()
    if site.kind == "github":
        return sites.ask_tool(["gh", "auth", "token", "--hostname", site.host], env)
    if site.kind == "gitlab":  # unlike `glab config get`, this renews a login that has run out
        question = f"protocol={urlsplit(site.url).scheme}\nhost={site.host}\n\n"
        answer = sites.ask_tool(["glab", "auth", "git-credential", "get"], env, question)
        return "".join(re.findall(r"(?m)^password=(.*)$", answer))
    logins = [login for login in sites.tea_logins() if sites.site_at("gitea", login["url"]) == site]
    logins.sort(key=lambda login: login.get("default") != "true")
    return next((login["token"] for login in logins if login.get("token")), "")


def _from_git(repo: Repo | None, repository: Repository) -> Iterator[tuple[str, str]]:
    """What git would push with: a login in a remote's own address, or a credential helper's."""
    if repo:
        for url in config.matching(repo, r"^remote\..*\.url$").values():
            login = re.match(r"https?://([^/:]*):([^/]+)@", url)
            if login and f"{sites.site_at('gitea', url).url}/".startswith(f"{repository.site.url}/"):
                yield unquote(login[1]), unquote(login[2])
    stored = credentials.stored_login(repo, f"{repository.url}.git", _without_tokens())
    if stored:
        yield stored
