"""`loopx run` on a terminal: what `ps` reads, redrawn under the run's own lines."""

import re
import textwrap
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from loopx.commands.ps import COLOURS, doing, done_of
from loopx.errors import LoopxError
from loopx.kernel import ledger
from loopx.kernel.operation import Listing
from loopx.session import Session
from loopx.text import ago, count, elapsed, harmless
from loopx.turns import activity, snapshot
from loopx.turns.heartbeat import Heartbeat
from loopx.turns.snapshot import AgentRow, Progress, Snapshot

REDRAW_SECONDS = 1.0
MOST_QUEUE_ROWS = 4
MOST_QUESTION_ROWS = 3
# On a shorter terminal the queue and the questions get one row each, to leave room for the agents.
TALL = 24
LONGEST_NAME = 16
BAR_WIDTH = 12
STATES = ("working", "resting", "idle", "stopped")
TIME_AND_AGENT = re.compile(r"[\d:]{8}  \S+ +")


class LiveView:
    """Draws from a thread of its own, so that it moves while the run waits for git or a validator."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            vertical_overflow="crop",
        )
        self._closing = threading.Event()

    @contextmanager
    def showing(self, run: Heartbeat) -> Iterator[None]:
        """Draw while the block lasts, and then leave the terminal as it was."""
        thread = threading.Thread(target=self._redraw_until_closed, args=(run,), name="view", daemon=True)
        self._live.start()
        try:
            thread.start()
            yield
        finally:
            self._closing.set()
            with suppress(OSError):  # the terminal may have been closed
                self._live.stop()
            thread.join()

    def say(self, line: str) -> None:
        """Print a line above the view, where it stays."""
        with suppress(OSError):
            self._console.print(Text(wrapped(harmless(line), self._console.width)), soft_wrap=True)

    def _redraw_until_closed(self, run: Heartbeat) -> None:
        session = self._session.for_thread(goal_id=run.goal_id, agent_id=None)
        while not self._closing.is_set():
            try:
                seen = snapshot.take(session, Listing(limit=MOST_QUEUE_ROWS))
                in_the_run = [each.goal_id for each in run.goals]
                seen["goals"] = [goal for goal in seen["goals"] if goal["goal_id"] in in_the_run]
                screen = draw(seen, _spending(run), *self._console.size)
            except (LoopxError, OSError) as error:  # the run reports what matters; the next look may work
                screen = _line(f"The state cannot be read: {session.redact_locally(str(error))}", "red")
            with suppress(OSError):
                self._live.update(screen, refresh=self._live.is_started)
            self._closing.wait(REDRAW_SECONDS)


def wrapped(text: str, width: int) -> str:
    """Break long lines between words, and keep what follows clear of the time and the agent's name."""
    prefix = TIME_AND_AGENT.match(text)
    indent = ""
    if prefix and prefix.end() < width // 2:
        indent = " " * prefix.end()
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, text.split("\n")))


def _spending(run: Heartbeat) -> str:
    """What the run's ended turns have used of its limits."""
    options = run.options
    turns = count(run.turn_count, "turn")
    if options.max_turns is not None:
        turns = f"{run.turn_count:,} of {count(options.max_turns, 'turn')}"
    parts = [run.money(allowed=options.max_usd), turns]
    if run.ending:
        parts.append("ending")
    elif options.until:
        parts.append(f"ends {ago(options.until)}")
    return ", ".join(parts)


def draw(seen: Snapshot, spending: str, width: int, height: int) -> RenderableType:
    """The whole view, within the terminal's size. Agents get the rows that the rest leaves."""
    most_queue_rows, most_question_rows = 1, 1
    if height >= TALL:
        most_queue_rows, most_question_rows = MOST_QUEUE_ROWS, MOST_QUESTION_ROWS
    above = [Text(), *_progress(seen["goals"], spending, height // 4)]
    below = [*_queue(seen, most_queue_rows), *_questions(seen, most_question_rows)]
    below.append(_line("Ctrl-C stops now; `loopx run --stop` lets turns finish.", "dim"))
    room = max(1, height - len(above) - len(below) - 1)
    return Group(*above, *_agents(_each_agent_once(seen), width, room), *below)


def _line(text: str, style: str = "") -> Text:
    """Stored text on one line. It is never read as markup, and cannot drive the terminal."""
    return Text(harmless(" ".join(text.split())), style, no_wrap=True, overflow="ellipsis")


def _joined(*parts: Text) -> Text:
    return Text("  ", no_wrap=True, overflow="ellipsis").join(part for part in parts if part)


def _progress(goals: Sequence[Progress], spending: str, most_rows: int) -> list[Text]:
    this_run = _line(f"This run: {spending}")
    if len(goals) == 1:
        return [_bar(goals[0]), this_run, _line(f"Goal: {ledger.describe(goals[0]['quota'])}", "dim")]
    lines = [_joined(_bar(goal), _line(ledger.describe(goal["quota"]), "dim")) for goal in goals[:most_rows]]
    if len(goals) > most_rows:
        lines.append(_line(f"and {count(len(goals) - most_rows, 'goal')} more", "dim"))
    return [*lines, this_run]


def _bar(goal: Progress) -> Text:
    done, total = done_of(goal)
    filled = BAR_WIDTH * done // max(total, 1)
    bar = Text.assemble(("#" * filled, "green"), ("-" * (BAR_WIDTH - filled), "dim"))
    return _joined(_line(goal["goal_id"], "bold"), bar, _line(f"{done:,} of {total:,} done"))


def _each_agent_once(seen: Snapshot) -> list[AgentRow]:
    """An agent of several goals is shown where it is busiest."""
    goal_ids = [goal["goal_id"] for goal in seen["goals"]]
    rows: dict[str, AgentRow] = {}
    for row in seen["agents"]:
        shown = rows.get(row["agent_id"])
        if row["goal_id"] not in goal_ids or (shown and _rank(shown) <= _rank(row)):
            continue
        if len(goal_ids) > 1 and row["title"]:
            row = {**row, "title": f"{row['goal_id']}: {row['title']}"}
        rows[row["agent_id"]] = row
    return list(rows.values())


def _rank(agent: AgentRow) -> int:
    return STATES.index(agent["state"])


def _agents(agents: Sequence[AgentRow], width: int, room: int) -> list[RenderableType]:
    if not agents:
        return []
    if len(agents) <= room:
        return [_agent_table(agents, width)]
    busiest_first = sorted(agents, key=_rank)
    hidden = Counter(agent["state"] for agent in busiest_first[room - 1 :])
    counts = ", ".join(f"{number} {state}" for state, number in hidden.items())
    more = _line(f"and {counts}; `loopx ps` lists them", "dim")
    if room == 1:
        return [more]
    return [_agent_table(busiest_first[: room - 1], width), more]


def _agent_table(agents: Sequence[AgentRow], width: int) -> Table:
    """A row for each agent: its name, time, cost, todo and latest action."""
    name_width = min(LONGEST_NAME, max(len(agent["agent_id"]) for agent in agents))
    table = Table.grid(padding=(0, 1), expand=True)
    table.width = width - 2  # an echoed ^C must not wrap the line
    table.add_column(width=name_width + 1, no_wrap=True)
    table.add_column(width=7, no_wrap=True, justify="right")
    table.add_column(width=7, no_wrap=True, justify="right")
    table.add_column(ratio=2, no_wrap=True)
    table.add_column(ratio=3, no_wrap=True)
    for agent in agents:
        colour = COLOURS[agent["state"]]
        time = agent["state"]
        if agent["state"] == "working" and agent["since"]:
            time = elapsed(agent["since"])
        table.add_row(
            _line(agent["agent_id"], "bold"),
            _line(time, colour),
            _line(activity.price(agent["cost_usd"], agent["cost_estimated"])),
            _line(agent["title"] or ""),
            _line(doing(agent), "dim"),
        )
    return table


def _queue(seen: Snapshot, most_rows: int) -> list[Text]:
    if not seen["queue"]:
        return [_line("Queue: empty", "dim")]
    lines = [_line(f"Queue ({seen['matched_count']:,})", "bold")]
    for work in seen["queue"][:most_rows]:
        status = Text(f"  {work['status']:<10}", COLOURS.get(work["status"], "blue"))
        title = _line(work["title"] or work["todo_id"])
        lines.append(
            _joined(status, _line(elapsed(work["since"])), title, _line(work["reason"] or "", "dim"))
        )
    return lines


def _questions(seen: Snapshot, most_rows: int) -> list[Text]:
    if not seen["questions"]:
        return []
    lines = [_line(f"Questions for you ({seen['question_count']:,}): loopx gate list", "bold yellow")]
    for asked in seen["questions"][:most_rows]:
        lines.append(_joined(Text("  ") + _line(asked["gate_id"], "cyan"), _line(asked["question"])))
    return lines
