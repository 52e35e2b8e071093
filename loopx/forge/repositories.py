"""The repository on a forge that a remote, or a name that a user gave, stands for. No network is used."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from loopx.errors import Refused, UsageError
from loopx.forge import sites
from loopx.forge.sites import Site
from loopx.git import Repo, config, remotes

_PATH = r"/?(?P<path>\w[\w.-]*(?:/(?!\.\.?(?:/|$))[\w.-]+?)+?)(?:\.git)?/?"
_HOST = r"\w[\w.-]*|\[[0-9a-fA-F:]+\]"
_WEB = re.compile(rf"(?P<scheme>https?)://(?:[^/]*@)?(?P<host>(?:{_HOST})(?::\d+)?)/{_PATH}")
_SSH = re.compile(rf"(?:git\+)?(?:ssh|git)://(?:[^/]*@)?(?P<host>{_HOST})(?::\d+)?/{_PATH}")
_SCP = re.compile(rf"(?:[^@/]+@)?(?P<host>{_HOST}):(?!//){_PATH}")
_NAME = re.compile(_PATH.removeprefix("/?"))


class Repository(NamedTuple):
    site: Site
    path: str  # OWNER/REPO, with any subgroups on GitLab

    @property
    def url(self) -> str:
        return f"{self.site.url}/{self.path}"

    @property
    def name(self) -> str:
        """As gh writes it: the host is left out only for the default GitHub."""
        if self.site == _default_site():
            return self.path
        return self.url.partition("://")[2]


class UnknownHost(Refused):
    """A remote has a host, and nobody has said which forge that is."""


class _Address(NamedTuple):
    scheme: str
    host: str
    path: str


def of_remote(repo: Repo, remote: str | None = None) -> Repository:
    """The repository behind `remote`, or else the project's own, chosen as gh would."""
    if remote is None and os.environ.get("GH_REPO"):
        return named(repo, os.environ["GH_REPO"])
    listed = config.matching(repo, r"^remote\..*\.(url|gh-resolved)$")
    settings = {key.removeprefix("remote."): value for key, value in listed.items()}
    default = [key.removesuffix(".gh-resolved") for key in settings if key.endswith(".gh-resolved")]
    others = [key.removesuffix(".url") for key in settings]
    candidates = [*default, "upstream", "github", "origin", *others]
    message = "No remote of this repository is on a forge."
    if remote:
        candidates = [remote]
        message = f"The remote {remote} is not on a forge."
    for candidate in candidates:
        if f"{candidate}.url" not in settings:
            continue
        urls = (settings[f"{candidate}.url"], remotes.fetch_url(repo, candidate) or "")  # before `insteadOf`
        addresses = list(filter(None, map(_parse, dict.fromkeys(urls))))
        for address in addresses:
            repository = _locate(repo, address)
            if repository:
                return repository
        if addresses:  # the next remote may be a mirror, whose numbers mean other things
            raise _unknown_host(addresses[-1])
    raise Refused("no_forge", message, "Check `git remote -v`.")


def named(repo: Repo | None, text: str, home: Site | None = None) -> Repository:
    """The repository at an address, at `HOST/OWNER/REPO`, or at `OWNER/REPO` on `home` or else on GitHub."""
    text = text.strip()
    name = _NAME.fullmatch(text)
    if name and name["path"].count("/") == 1:
        return Repository(home or _default_site(), name["path"])
    address = _parse(f"https://{text}")
    if re.match(r"[^/]*(@|:(?!\d+/))", text):
        address = _parse(text)
    if not address:
        hint = "Write it as OWNER/REPO, or give its address."
        raise UsageError("bad_repository", "That is not a repository's name.", hint)
    repository = _locate(repo, address)
    if repository:
        return repository
    if name and home and home.kind == "gitlab":
        return Repository(home, name["path"])
    raise _unknown_host(address)


def _default_site() -> Site:
    return sites.from_variables("github") or sites.GITHUB


def _parse(url: str) -> _Address | None:
    web = _WEB.fullmatch(url)
    if web:
        host = sites.site_at("github", f"{web['scheme']}://{web['host']}").host
        return _Address(web["scheme"], host, web["path"])
    ssh = _SSH.fullmatch(url) or _SCP.fullmatch(url)
    if ssh:
        return _Address("ssh", ssh["host"].lower(), ssh["path"])
    return None


def _locate(repo: Repo | None, address: _Address) -> Repository | None:
    site = sites.find(repo, address.host, address.scheme)
    if not site:
        return None
    path = address.path
    if address.scheme != "ssh":  # a forge can be served from a folder of its host
        path = f"/{path}".removeprefix(f"{urlsplit(site.url).path}/").lstrip("/")
    if site.kind != "gitlab" and path.count("/") > 1:
        message = f"{address.host}/{address.path} is not the address of a repository on {site.url}."
        hint = f"If the forge is served from a folder: git config loopx.{address.host}.url URL"
        raise UnknownHost("no_forge", message, hint)
    return Repository(site, path)


def _unknown_host(address: _Address) -> UnknownHost:
    hint = (
        f"Say which it is: `git config --global loopx.{address.host}.forge KIND`, "
        "where KIND is github, gitlab, gitea or forgejo."
    )
    if address.scheme == "ssh":
        hint += f" If its pages are not at https://{address.host}, set loopx.{address.host}.url too."
    return UnknownHost("no_forge", f"{address.host} is not a forge that loopx knows.", hint)
