"""The Lark extension: a channel to one chat of Lark or Feishu, through a custom app and Lark's own SDK.

Like any extension it imports only the API, and runs in a process of its own.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from uuid import NAMESPACE_URL, uuid5

from loopx.capabilities.api import Channel, ChatMessage, Extension, Notice

FORM = "larkapp://APP_ID:APP_SECRET@open.larksuite.com/CHAT_ID"
LOOPBACK = ("127.0.0.1", "localhost", "::1")  # the SDK allows plain HTTP only to these
REQUEST_SECONDS = 15
PAGE_SIZE = 50  # the most that Lark gives
MOST_MESSAGES = 500  # in one call; the next goes on from the last of them
MOST_BYTES = 500_000
LONGEST_TEXT = 8_000


class LarkError(Exception):
    """Lark refused a call."""


class Address(NamedTuple):
    domain: str
    app_id: str
    app_secret: str
    chat_id: str


def parse(url: str) -> Address:
    parts = urlsplit(url)
    chat_id = parts.path.strip("/")
    if not (parts.username and parts.password and parts.hostname and re.fullmatch(r"oc_\w+", chat_id)):
        raise ValueError(f"write the URL as {FORM}, where the chat's id starts with oc_")
    scheme = "https"
    if parts.hostname in LOOPBACK:
        scheme = "http"
    domain = f"{scheme}://{parts.netloc.rpartition('@')[2]}"
    return Address(domain, unquote(parts.username), unquote(parts.password), chat_id)


@cache
def _messages(address: Address) -> Any:
    """The SDK's resource for messages. It gets the app's token by itself."""
    import lark_oapi

    builder = lark_oapi.Client.builder().domain(address.domain).timeout(REQUEST_SECONDS)
    return builder.app_id(address.app_id).app_secret(address.app_secret).build().im.v1.message


def _data(response: Any) -> Any:
    if not response.success():
        raise LarkError(f"{response.msg} (code {response.code})")
    return response.data


def send(url: str, notice: Notice) -> str:
    from lark_oapi.api.im.v1 import CreateMessageRequest, CreateMessageRequestBody

    address = parse(url)
    # A plain text message is read as markup. The text elements of a post are not.
    paragraphs = [[{"tag": "text", "text": line}] for line in notice.body.splitlines() if line]
    body = (
        CreateMessageRequestBody.builder()
        .receive_id(address.chat_id)
        .msg_type("post")
        .content(json.dumps({"en_us": {"title": notice.title, "content": paragraphs}}))
        .uuid(str(uuid5(NAMESPACE_URL, address.chat_id + notice.key)))  # Lark drops a repeat for an hour
        .build()
    )
    request = CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body).build()
    return str(_data(_messages(address).create(request)).message_id)


def receive(url: str, since: str) -> Iterator[ChatMessage]:
    size = 0
    for message in islice(filter(None, map(_from_a_person, _history(parse(url), since))), MOST_MESSAGES):
        size += len(json.dumps(message.text))
        if size > MOST_BYTES:
            return
        yield message


def _history(address: Address, since: str) -> Iterator[Any]:
    from lark_oapi.api.im.v1 import ListMessageRequest

    page_token = None
    while True:
        builder = (
            ListMessageRequest.builder()
            .container_id_type("chat")
            .container_id(address.chat_id)
            .start_time(str(int(datetime.fromisoformat(since).timestamp())))
            .sort_type("ByCreateTimeAsc")
            .page_size(PAGE_SIZE)
        )
        if page_token:
            builder = builder.page_token(page_token)
        page = _data(_messages(address).list(builder.build()))
        yield from page.items or ()
        if not page.has_more:
            return
        page_token = page.page_token


def _from_a_person(item: Any) -> ChatMessage | None:
    """None for a bot's message, one that was recalled, and one with no text."""
    if item.deleted or item.msg_type not in ("text", "post") or item.sender.sender_type != "user":
        return None
    try:
        content = json.loads(item.body.content)
    except ValueError:
        return None
    text = content.get("text") or _text_of_post(content)
    # A mention is a key such as @_user_1. A reply starts with one of whoever it is to.
    names = {mention.key: f"@{mention.name}" for mention in item.mentions or ()}
    text = re.sub(r"^(\s*@_user_\d+)+", "", text)
    text = re.sub(r"@_user_\d+", lambda match: names.get(match[0], match[0]), text).strip()
    if not text:
        return None
    return ChatMessage(
        message_id=item.message_id,
        sender=item.sender.id,
        sent_at=datetime.fromtimestamp(int(item.create_time) / 1000, UTC).isoformat(),
        text=text[:LONGEST_TEXT],
        reply_to=item.parent_id or None,
    )


def _text_of_post(content: dict[str, Any]) -> str:
    lines = [content.get("title") or ""]
    for paragraph in content.get("content") or ():
        lines.append("".join(part.get("text") or part.get("user_id") or "" for part in paragraph))
    return "\n".join(lines)


extension = Extension(channels=[Channel("larkapp", "Lark", parse, send, receive)], permissions=(), timeout=90)
