"""Rate limits, conditional requests, paging and odd replies."""

import time

import pytest

from loopx.errors import Unavailable
from loopx.forge.connecting import connect
from loopx.forge.records import RateLimited
from loopx.git import Repo
from tests.forge.hosting.driver import ROBOT
from tests.forge.hosting.stand_in import Reply


@pytest.fixture(params=["github", "gitlab"])
def site(request, repo):
    stand_in = request.getfixturevalue(request.param)
    stand_in.log_in()
    repo.git("remote", "add", "origin", stand_in.url)
    return stand_in


@pytest.fixture
def labelled(site, repo):
    """The titles of the labelled issues, over a new connection."""

    def read():
        with connect(Repo.require(str(repo.path))) as forge:
            return [issue.title for issue in forge.issues("loopx")]

    return read


def file(site, number):
    for _ in range(number):
        site.label(site.open_issue("One"), "loopx")


def test_an_unchanged_list_is_not_sent_again_and_one_that_grows_a_page_is(site, labelled):
    file(site, 99)
    assert len(labelled()) == len(labelled()) == 99
    assert [call.status for call in site.calls] == [200, 304]
    for total in (100, 101):
        file(site, 1)
        assert len(labelled()) == total


@pytest.mark.parametrize("status, header", [(429, "Retry-After"), (403, "X-RateLimit"), (429, "RateLimit")])
def test_a_long_pause_is_kept_by_the_next_connection_too(site, labelled, status, header):
    headers = ((header, "600"),)
    if header != "Retry-After":
        headers = ((f"{header}-Remaining", "0"), (f"{header}-Reset", int(time.time()) + 600))
    site.next_replies.append(Reply(status, {"message": "Slow down"}, headers))
    for _ in range(2):
        with pytest.raises(RateLimited):
            labelled()
    assert len(site.calls) == 1


def test_a_short_pause_is_waited_out_and_an_empty_reply_is_an_empty_list(site, labelled):
    site.next_replies += [Reply(429, None, (("Retry-After", "0"),)), Reply(204)]
    assert labelled() == [] and len(site.calls) == 2


@pytest.mark.parametrize("reply", [Reply(200, b"<html>Sign in</html>"), Reply(502, b"Bad gateway")])
def test_a_page_that_is_not_the_forges_is_a_failure(site, labelled, reply):
    site.next_replies.append(reply)
    with pytest.raises(Unavailable) as raised:
        labelled()
    assert raised.value.code == "forge_failed"


def test_a_write_that_may_have_taken_effect_is_not_repeated_and_no_error_has_the_token(site, repo):
    site.next_replies.append(Reply(502, {"message": f"Lost {site.token(ROBOT)}"}))
    with connect(Repo.require(str(repo.path))) as forge, pytest.raises(Unavailable) as raised:
        forge.post("issue", site.open_issue("One"), "Hello")
    assert len(site.calls) == 1 and "Lost [token]" in raised.value.message
