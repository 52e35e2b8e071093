"""A forge's HTTP API: the login, paging, conditional requests, rate limits, and what each failure means."""

import json
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, NamedTuple

import httpx2

from loopx import __version__
from loopx.errors import Unavailable
from loopx.forge import logins
from loopx.forge.memory import Memory
from loopx.forge.records import Forbidden, NotFound, RateLimited, Rejected
from loopx.forge.repositories import Repository
from loopx.model.values import clip

TIMEOUT_SECONDS = 60
PAGE_SIZE = 100
LONGEST_WAIT = 5  # seconds; a longer pause is left to the caller's next poll
DEFAULT_PAUSE = 60  # what GitHub asks for when it names no time
LONGEST_PAUSE = 3600
MAX_TRIES = 3
LOG_BYTES = 256 * 1024


@cache
def _tls_settings() -> ssl.SSLContext:
    """Loading the trusted certificates takes longer than a request, and a run connects at every poll."""
    return httpx2.create_ssl_context()


class Page(NamedTuple):
    content: Any  # None for an empty reply
    next_query: str | None


class Api:
    """Paths are relative to the repository's own URL in the API, unless they start with the API's root."""

    def __init__(self, repository: Repository, repository_url: str, authorization: str, folder: str) -> None:
        self._repository = repository
        self._host = repository.site.host
        self._repository_url = repository_url
        self._memory = Memory(folder, f"{repository.site.url} {authorization}")
        self._secret = authorization.partition(" ")[2]
        # On a redirect to another origin, the client leaves `Authorization` out.
        self._client = httpx2.Client(
            headers={"Authorization": authorization, "User-Agent": f"loopx/{__version__}"},
            timeout=TIMEOUT_SECONDS,
            follow_redirects=True,
            verify=_tls_settings(),
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, **query: str | int) -> Any:
        return self._page(self._url(path, query)).content

    def pages(self, path: str, **query: str | int) -> Iterator[Any]:
        """Every item of a list, read as far as the caller goes."""
        url = self._url(path, query)
        while True:
            page = self._page(url)
            yield from page.content or ()
            if not page.next_query:
                return
            url = url.copy_with(query=page.next_query.encode())  # the link's host is not ours to trust

    def send(self, method: str, path: str, **body: object) -> Any:
        return self._json(self._call(method, self._url(path, {}), body=body))

    def about(self) -> Any:
        """The repository itself. It is never kept, as GitLab's answer can hold the runners' token."""
        return self._json(self._call("GET", self._url("", {})))

    def tail(self, path: str) -> str:
        """The end of a text that may be very long, from the start of a line."""
        response = self._call("GET", self._url(path, {}), stream=True)
        kept = b""
        try:
            for chunk in response.iter_bytes():
                kept = (kept + chunk)[-LOG_BYTES:]
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None
        finally:
            response.close()
        if len(kept) == LOG_BYTES:  # half a secret would not be recognised
            kept = kept.partition(b"\n")[2]
        return kept.decode(errors="replace")

    def pause(self, seconds: float) -> RateLimited:
        """Hold back every process's calls with this login, and return the error that says so."""
        until = time.time() + min(seconds, LONGEST_PAUSE)
        self._memory.put("pause", until)
        return self._limited(until)

    def no_access(self, name: str | None = None) -> Forbidden:
        message = f"{name or self._repository.name} does not exist, or this login may not read it."
        return Forbidden("forge_forbidden", message, "Check the name, and the token's access to it.")

    def said(self, text: object) -> str:
        """A forge's own words, fit for an error."""
        return clip(" ".join(str(text).replace(self._secret, "[token]").split()), 300)

    def _url(self, path: str, query: dict[str, str | int]) -> httpx2.URL:
        if "://" not in path:
            path = self._repository_url + path
        return httpx2.URL(path, params=query)

    def _page(self, url: httpx2.URL) -> Page:
        kept = self._memory.get(str(url))
        headers = {}
        if kept:
            headers["If-None-Match"] = kept["etag"]
        response = self._call("GET", url, headers=headers)
        if kept and response.status_code == 304:
            return Page(*kept["page"])
        link = response.links.get("next", {}).get("url", "")
        page = Page(self._json(response), link.partition("?")[2] or None)
        # A full last page keeps its ETag when a new page starts after it.
        may_grow = isinstance(page.content, list) and len(page.content) >= PAGE_SIZE and not link
        if "ETag" in response.headers and not may_grow:
            self._memory.put(str(url), {"etag": response.headers["ETag"], "page": page})
        return page

    def _call(
        self,
        method: str,
        url: httpx2.URL,
        *,
        body: object = None,
        headers: dict[str, str] | None = None,
        stream: bool = False,
    ) -> httpx2.Response:
        """Only a call that a rate limit turned away is repeated: any other write may have taken effect."""
        for _ in range(MAX_TRIES):
            self._wait_out_pause()
            request = self._client.build_request(method, url, json=body, headers=headers)
            try:
                response = self._client.send(request, stream=stream)
                if response.is_error:
                    response.read()
            except httpx2.HTTPError as error:
                raise self._unreachable(error) from None
            seconds = _pause_asked(response)
            if seconds is not None:
                limited = self.pause(seconds)
            if not response.is_error or seconds is None:
                self._require_success(method, url, response)
                return response
        raise limited

    def _wait_out_pause(self) -> None:
        until = self._memory.get("pause") or 0
        seconds = until - time.time()
        if seconds > LONGEST_WAIT:
            raise self._limited(until)
        time.sleep(max(seconds, 0))

    def _require_success(self, method: str, url: httpx2.URL, response: httpx2.Response) -> None:
        status = response.status_code
        if response.request.method != method:  # a redirect turned a write into a read
            message = f"{self._repository.name} has moved, so nothing was written."
            raise Unavailable("forge_failed", message, "Give its remote the new address.")
        if not response.is_error:
            return
        message = f"{self._host} answered {status}: {self._reason(response)}"
        if status == 401:
            raise logins.logged_out(self._repository.site, f"{self._host} does not accept the login.")
        if status == 403:
            raise Forbidden("forge_forbidden", message, "Give the login, or its token, that right.")
        if status in (404, 410):
            if url == self._url("", {}):
                raise self.no_access()
            self.about()  # forges answer 404 for all of a repository that they hide
            raise NotFound("forge_not_found", message, "Check the number or the name.")
        if status < 500:
            raise Rejected("forge_rejected", message, "Fix that and try again.")
        raise Unavailable("forge_failed", message, "Try again later.")

    def _reason(self, response: httpx2.Response) -> str:
        with suppress(ValueError, AttributeError):
            answer = response.json()
            parts = [answer.get(key) for key in ("message", "error", "errors")]
            return self.said(" ".join(map(str, filter(None, parts))) or response.reason_phrase)
        return self.said(response.reason_phrase)

    def _json(self, response: httpx2.Response) -> Any:
        if not response.content.strip():
            return None
        try:
            return json.loads(response.content)
        except ValueError:
            hint = "Check for a proxy or a sign-in page in front of it, and which forge it is declared as."
            raise Unavailable("forge_failed", f"{self._host} did not answer in JSON.", hint) from None

    def _limited(self, until: float) -> RateLimited:
        stamp = f"{datetime.fromtimestamp(until, UTC):%Y-%m-%dT%H:%M:%SZ}"
        message = f"{self._host} limits this login's calls until {stamp}."
        return RateLimited("forge_rate_limited", message, "Try again then.", retry_at=stamp)

    def _unreachable(self, error: httpx2.HTTPError) -> Unavailable:
        message = f"Could not reach {self._host}: {self.said(error) or type(error).__name__}"
        return Unavailable("forge_unreachable", message, "Check the network and try again.")


def _pause_asked(response: httpx2.Response) -> float | None:
    """Seconds until the next call, if this answer says that the limit is reached."""
    headers = response.headers
    refused = response.status_code in (403, 429)
    now = _timestamp(headers.get("Date", "")) or time.time()  # the forge's clock, since ours may differ
    retry_after = headers.get("Retry-After", "")
    if retry_after and (refused or response.status_code == 503):
        if retry_after.isdecimal():
            return int(retry_after)
        return (_timestamp(retry_after) or now + DEFAULT_PAUSE) - now
    for prefix in ("X-RateLimit", "RateLimit"):  # GitHub's, then GitLab's
        reset = headers.get(f"{prefix}-Reset", "")
        if headers.get(f"{prefix}-Remaining") == "0" and reset.isdecimal():
            return max(int(reset) - now, 1)
    if response.status_code == 429 or (refused and "rate limit" in response.text.lower()):
        return DEFAULT_PAUSE
    return None


def _timestamp(http_date: str) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(http_date).timestamp()
    return None
