"""Which forge a host is. Only what the user, their tools or their CI has said counts: nothing is guessed."""

import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from loopx.errors import UsageError
from loopx.git import Repo, credentials, neutral_env, read_text

Kind = Literal["github", "gitlab", "gitea"]
KINDS: dict[str, Kind] = {"github": "github", "gitlab": "gitlab", "gitea": "gitea", "forgejo": "gitea"}
TOOL_SECONDS = 30


class Site(NamedTuple):
    kind: Kind
    url: str  # of its home page, with no closing slash

    @property
    def host(self) -> str:
        """With its port, if it has one."""
        return urlsplit(self.url).netloc


GITHUB = Site("github", "https://github.com")
GITLAB = Site("gitlab", "https://gitlab.com")
PUBLIC = (GITHUB, GITLAB, Site("gitea", "https://codeberg.org"), Site("gitea", "https://gitea.com"))
# The public services' other names for the same host.
ALIASES = {
    "www.github.com": "github.com",
    "ssh.github.com": "github.com",
    "www.gitlab.com": "gitlab.com",
    "altssh.gitlab.com": "gitlab.com",
}
HOST_VARIABLES: dict[Kind, tuple[str, ...]] = {
    "github": ("GH_HOST",),
    "gitlab": ("GITLAB_HOST", "GITLAB_URI", "GL_HOST", "CI_SERVER_URL"),
    "gitea": ("GITEA_INSTANCE_URL", "GITEA_SERVER_URL", "FORGEJO_SERVER_URL"),
}


def site_at(kind: Kind, address: str) -> Site:
    """The site at a URL, or at a host's name, which is then reached by HTTPS."""
    address = address.strip()
    if address == "github.localhost":  # as gh has it
        address = f"http://{address}"
    if "://" not in address:
        address = f"https://{address}"
    parts = urlsplit(address)
    host = parts.netloc.rpartition("@")[2].lower()
    host = host.removesuffix({"https": ":443", "http": ":80"}.get(parts.scheme, ""))
    return Site(kind, f"{parts.scheme}://{host}{parts.path.rstrip('/')}")


def find(repo: Repo | None, host: str, scheme: str) -> Site | None:
    """The forge that a remote's host belongs to. `scheme` is `http`, `https` or `ssh`."""
    site = _declared(repo, host, scheme) or _known(host, scheme)
    if site or scheme != "ssh":
        return site
    real_host = _ssh_hostname(host)
    return _declared(repo, real_host, scheme) or _known(real_host, scheme)


def _declared(repo: Repo | None, host: str, scheme: str) -> Site | None:
    word = credentials.host_setting(repo, host, "forge").lower()
    if not word:
        return None
    if word not in KINDS:
        message = f"Git's setting loopx.{host}.forge names no forge that loopx knows."
        raise UsageError("bad_forge", message, f"Set it to one of: {', '.join(KINDS)}.")
    address = host
    if scheme == "http":
        address = f"http://{host}"
    return site_at(KINDS[word], credentials.host_setting(repo, host, "url") or address)


def _known(host: str, scheme: str) -> Site | None:
    host = ALIASES.get(host, host)
    if host.endswith(".ghe.com"):
        return site_at("github", host)
    for site in _named_sites():
        # SSH has a port of its own. Over HTTP, another port is another server.
        if host == site.host or (scheme == "ssh" and host == urlsplit(site.url).hostname):
            return site
    for login in tea_logins():
        if scheme == "ssh" and host == str(login.get("ssh_host")).partition(":")[0]:
            return site_at("gitea", login["url"])
    return None


def _named_sites() -> Iterator[Site]:
    yield from PUBLIC
    yield from filter(None, map(from_variables, HOST_VARIABLES))
    yield from filter(None, [actions_site()])
    for host in _settings("GH_CONFIG_DIR", "gh", "hosts.yml"):
        yield site_at("github", str(host))
    for host, settings in (_settings("GLAB_CONFIG_DIR", "glab-cli", "config.yml").get("hosts") or {}).items():
        scheme = (settings or {}).get("api_protocol") or "https"
        yield site_at("gitlab", f"{scheme}://{host}")
    for login in tea_logins():
        yield site_at("gitea", login["url"])


def from_variables(kind: Kind) -> Site | None:
    """The site that the environment names for one kind of forge."""
    for name in HOST_VARIABLES[kind]:
        if os.environ.get(name):
            return site_at(kind, os.environ[name])
    return None


def actions_site() -> Site | None:
    """The site whose workflow this is. Gitea and Forgejo set GitHub's variables too."""
    url = os.environ.get("GITHUB_SERVER_URL")
    if not url:
        return None
    if os.environ.get("GITEA_ACTIONS") or os.environ.get("FORGEJO_ACTIONS"):
        return site_at("gitea", url)
    return site_at("github", url)


def tea_logins() -> list[dict[str, Any]]:
    logins = _settings("", "tea", "config.yml").get("logins") or []
    return [login for login in logins if login.get("url")]


def _settings(variable: str, tool: str, name: str) -> dict[str, Any]:
    """A tool's own settings. If it has none, or they are damaged, it names no host."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    on_macos = os.path.expanduser("~/Library/Application Support")
    folders = [os.path.join(config, tool), os.path.join(on_macos, tool)]
    if os.environ.get(variable):
        folders = [os.environ[variable]]
    text = next(filter(None, (read_text(os.path.join(folder, name)) for folder in folders)), "")
    try:
        settings = YAML(typ="base").load(text)
    except YAMLError:  # its message could quote a token
        return {}
    if not isinstance(settings, dict):
        return {}
    return settings


def _ssh_hostname(alias: str) -> str:
    """The host behind a name in the user's SSH settings. `ssh -G` prints them and connects to nothing."""
    match = re.search(r"(?m)^hostname (\S+)$", ask_tool(["ssh", "-G", "--", alias], neutral_env()))
    if not match:
        return alias
    return match[1].lower()


def ask_tool(command: list[str], env: dict[str, str], stdin: str = "") -> str:
    """What a program prints, or nothing if it is missing or fails."""
    try:
        process = subprocess.run(
            command, env=env, input=stdin, capture_output=True, text=True, timeout=TOOL_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return process.stdout.strip()
