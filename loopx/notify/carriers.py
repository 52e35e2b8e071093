"""What carries a notice: the extension whose channel has the URL's scheme, or else Apprise."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from loopx.capabilities import extensions
from loopx.capabilities.api import Notice
from loopx.capabilities.extensions import RemoteChannel
from loopx.errors import Unavailable, UsageError
from loopx.git import Repo
from loopx.notify.destinations import Destination

if TYPE_CHECKING:
    from apprise import NotifyBase

RETRY_HINT = "Check the URL and the network, then use `loopx notify test`."


def channel(repo: Repo, url: str) -> RemoteChannel | None:
    return extensions.channel(repo, url.partition("://")[0].lower())


def service_of(repo: Repo, url: str) -> str:
    """The name of the service that a URL is for. A URL that none can use is refused."""
    chat = channel(repo, url)
    if chat:
        chat.check(url)
        return chat.name
    return str(_plugin(url).service_name)


def send(repo: Repo, destination: Destination, notices: Sequence[Notice]) -> Iterator[str | None]:
    """Send in order, and yield after each notice: its id in a chat, or None. The first failure is raised."""
    if not notices:
        return
    chat = channel(repo, destination.url)
    if chat:
        yield from chat.send(destination.url, notices)
        return
    import apprise

    client = apprise.Apprise(_plugin(destination.url))
    for notice in notices:
        result = client.notify(notice.body, notice.title, body_format=apprise.NotifyFormat.TEXT)
        if not result:
            reason = " ".join(entry.message for entry in result.logs())
            raise Unavailable("delivery_failed", reason or "It was not accepted.", RETRY_HINT)
        yield None


def _plugin(url: str) -> "NotifyBase":
    import apprise

    asset = apprise.AppriseAsset(async_mode=False, interpret_emojis=False)
    plugin = apprise.Apprise.instantiate(url, asset=asset)
    if plugin is None:
        hint = "Write it as Apprise does, such as ntfys://HOST/TOPIC. A chat's extension must be enabled."
        raise UsageError("invalid_value", "No service takes this URL, or a part of it is missing.", hint)
    if not plugin.enabled:
        message = f"Apprise cannot reach {plugin.service_name} from this installation."
        raise Unavailable("missing_extra", message, "Add the package that `apprise --details` names for it.")
    return plugin
