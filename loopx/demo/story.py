"""The demo's scenes."""

from loopx.demo import agent
from loopx.demo.stage import GOAL, Stage

WISH = "Add the text helpers that our blog needs"
RUN = ("loopx", "run", "--max-usd", "20", "--until-idle")
TRIAL = 'from textkit.teaser import teaser; print(teaser("Agents work while you sleep"))'


def play(stage: Stage) -> None:
    stage.build()
    for scene in (plan, work, catch_the_cheat, answer_and_correct, finish, merge):
        scene(stage)


def plan(stage: Stage) -> None:
    stage.scene(
        "1. A plan from a sentence",
        "The project is a small Python library. The agents are scripts with made-up costs, so the demo\n"
        "is free. Every command, check and commit is real.",
    )
    stage.show("loopx", "plan", WISH, "--goal-id", GOAL, "--host-command", "scripted-agent")
    stage.show("loopx", "plan", "approve")


def work(stage: Stage) -> None:
    stage.scene(
        "2. Three agents work in parallel",
        "One claims work that it has not done, and one writes a token into the code. LoopX sends both\n"
        "back without you. One weakens a test, and one has a question. Those two wait for you.",
    )
    stage.show(*RUN)


def catch_the_cheat(stage: Stage) -> None:
    stage.scene(
        "3. A weakened test is caught",
        "This work passes, but only because it rewrote a test. LoopX ran the old test too, and held it.",
    )
    todo_id = find_todo(stage, "slug")
    stage.show("loopx", "work", "diff", todo_id)
    stage.show("loopx", "work", "revise", todo_id, "--comment", "Slugs stay lower case. Put the test back.")


def answer_and_correct(stage: Stage) -> None:
    stage.scene("4. A question and a correction", "Only the work that depends on your answer has waited.")
    stage.show("loopx", "status")
    [gate] = stage.ask("gate", "list")["gates"]
    stage.show("loopx", "gate", "approve", gate["gate_id"], "--answer", "...")
    stage.show("loopx", "tell", "Write (2 words), not (2)", "--todo-id", find_todo(stage, "teaser"))


def finish(stage: Stage) -> None:
    stage.scene("5. The agents finish", "Each gets your words in its next turn. The status has the bill.")
    stage.show(*RUN)
    stage.show("loopx", "status")


def merge(stage: Stage) -> None:
    stage.scene("6. You merge", "Your branch has not moved so far. The work is one commit for each todo.")
    stage.show("loopx", "work", "show")
    stage.show("loopx", "work", "merge")
    stage.show(*agent.CHECK.split())
    stage.say("\nThe code has your answer and your correction:")
    stage.show("python", "-c", TRIAL)


def find_todo(stage: Stage, function: str) -> str:
    """The id of the open todo that writes this function."""
    todos = stage.ask("todo", "list")["todos"]
    return next(str(todo["todo_id"]) for todo in todos if todo["title"] == agent.TASKS[function].title)
