"""The message of a landed commit: it follows the project's convention, and passes its commit-msg hook."""

import re
import textwrap
from collections.abc import Iterator, Mapping

from loopx.errors import Refused
from loopx.git import Repo, commits, history
from loopx.store.redactor import Redactor
from loopx.work import convention, message_hook
from loopx.work.branch import TODO_TRAILER, TURN_TRAILER
from loopx.work.convention import Convention

OUR_TRAILER = re.compile(r"^Loopx-[\w-]+\s*:.*\n?", re.I | re.M)
TRAILER_BLOCK = re.compile(r"((?:[\w-]+|BREAKING CHANGE): .+(\n|$))+")
LONGEST_OFFER = 20_000
NARROW = 50
WIDE = 72


class MessageRejected(Refused):
    """The project's commit-msg hook refused every message that was tried. `output` is what it said."""

    def __init__(self, subject: str, output: str) -> None:
        super().__init__(
            "message_rejected",
            f"The project's commit-msg hook refused the message `{subject}`:\n{output}",
            "Propose a commit message that the hook accepts.",
        )
        self.output = output


def landing_message(
    repo: Repo, commit: str, title: str, trailers: dict[str, str], offered: str | None
) -> str:
    """The first message that the hook accepts, with its edits. `offered` is the host's, and is tried first.

    `commit` holds the work. `trailers` has whole keys, such as `Loopx-Todo`, and they end every message.
    """
    drafts = [" ".join(title.split())]
    if offered:
        # LoopX's own hook is not run here, and a host may not write our trailers.
        offered = Redactor(repo).redact(offered)[:LONGEST_OFFER].replace("\0", "").replace("\r\n", "\n")
        offered = OUR_TRAILER.sub("", offered).strip()
    if offered:
        drafts.insert(0, offered)
    candidates = (_with_trailers(text, trailers) for text in _candidates(repo, commit, drafts))
    hooks = message_hook.user_hooks(repo)
    if not hooks:
        return next(candidates)

    refusals: dict[str, str] = {}
    with message_hook.hook_folder(repo) as place:
        for candidate in candidates:
            if candidate in refusals:
                continue
            checked = message_hook.check(place, hooks, candidate)
            if checked.message and OUR_TRAILER.sub("", checked.message).strip():
                return _with_trailers(checked.message, trailers)
            refusals[candidate] = checked.output.replace(place.root, ".")
            if checked.timed_out:
                break
    first, output = next(iter(refusals.items()))
    raise MessageRejected(first.partition("\n")[0], Redactor(repo).redact(output))


def from_summary(summary: str) -> str:
    """A message whose subject is the summary's first sentence, or as much of that as fits."""
    words = " ".join(summary.split())
    sentence = re.split(r"(?<=[.!?]) (?=[A-Z])", words)[0].removesuffix(".")
    subject = textwrap.shorten(sentence, WIDE, placeholder="", break_on_hyphens=False).rstrip(",;:")
    if subject == words.removesuffix("."):
        return subject
    return f"{subject}\n\n{textwrap.fill(words, WIDE)}"


def _candidates(repo: Repo, commit: str, drafts: list[str]) -> Iterator[str]:
    """Each draft in the project's style, and then in the styles that hooks most often demand."""
    style = convention.of(repo)
    for draft in drafts:
        yield _styled(repo, commit, draft, style)
    yield drafts[0]
    strict = style._replace(conventional=True, capital=False, width=NARROW)
    for guess in (
        style._replace(width=NARROW),
        style._replace(sign_off=True),
        strict._replace(width=WIDE),
        strict,
        strict._replace(capital=True),
        strict._replace(sign_off=True),
    ):
        yield _styled(repo, commit, drafts[-1], guess)


def _styled(repo: Repo, commit: str, draft: str, style: Convention) -> str:
    first, _, body = draft.partition("\n")
    header = convention.parse_header(first, style.types)
    if header:  # whoever wrote it chose its type and case
        prefix, subject = header["prefix"], header["subject"]
    elif style.conventional:
        other_type = convention.parse_header(first, convention.TYPES)
        if other_type:
            first = other_type["subject"]
        parent = next(iter(history.parents(repo, commit)), None)
        prefix = (
            convention.choose_type(first, history.changed_paths(repo, parent, commit), style.types) + ": "
        )
        subject = _cased(first.removesuffix("."), style.capital)
    else:
        prefix, subject = "", _cased(first, style.capital)
    paragraphs = [prefix + subject, body.strip("\n")]
    if style.width and len(prefix + subject) > style.width:
        # The whole of it goes in the body.
        paragraphs[0] = prefix + textwrap.wrap(subject, max(style.width - len(prefix), 1))[0].rstrip(".,;:")
        paragraphs.insert(1, textwrap.fill(first, WIDE))
    text = "\n\n".join(filter(None, paragraphs))
    if style.sign_off:
        line = f"Signed-off-by: {commits.identity(repo).committer}"
        if line not in text.split("\n"):
            text = _append_trailers(text, [line])
    return text


def _cased(subject: str, capital: bool | None) -> str:
    """Only a plain word changes its case: `API`, `iOS` and `setup.py` keep theirs."""
    if capital is None or not re.match(r"[A-Za-z][a-z]*([ ,-]|$)", subject):
        return subject
    if capital:
        return subject[0].upper() + subject[1:]
    return subject[0].lower() + subject[1:]


def _with_trailers(text: str, trailers: Mapping[str, str]) -> str:
    """The message with our trailers in its last paragraph, which is the only place where git reads them."""
    subject, _, rest = text.strip().partition("\n")
    lines = [line.rstrip() for line in (subject, *OUR_TRAILER.sub("", rest).split("\n"))]
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
    ours = [f"{key}: {' '.join(value.split())}" for key, value in trailers.items()]
    return _append_trailers(text, [line for line in ours if line not in lines[1:]]) + "\n"


def _append_trailers(text: str, lines: list[str]) -> str:
    before, _, last = text.rpartition("\n\n")
    if not (before and TRAILER_BLOCK.fullmatch(last)):
        text += "\n"
    return "\n".join([text, *lines]).strip()


def turn_trailers(goal_id: str, todo_id: str, agent_id: str, turn_id: str) -> dict[str, str]:
    """The trailers on the commit of a turn's work."""
    return {"Loopx-Goal": goal_id, TODO_TRAILER: todo_id, "Loopx-Agent": agent_id, TURN_TRAILER: turn_id}


def plain_message(title: str, trailers: Mapping[str, str]) -> str:
    """A todo's title and the trailers, with no regard to the project's convention."""
    lines = "\n".join(f"{key}: {value}" for key, value in trailers.items())
    return f"{' '.join(title.split())}\n\n{lines}\n"
