"""Finding the todos whose work has landed, and which are no longer done."""

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, records_in, subfolders_of
from loopx.model import layout
from loopx.model.todo import Todo


def undone(state: State, goal_id: str) -> list[Todo]:
    """The todos that were reopened or cancelled, and whose landed work has not been reverted."""
    todo_ids = []
    for folder in (layout.todos_folder(goal_id), layout.archive_folder(goal_id)):
        todo_ids += state.view.memo(folder, _undone_ids)
    found = (state.todo(goal_id, todo_id) for todo_id in todo_ids)
    return [todo for todo in found if todo]


def _undone_ids(tree: Tree, folder: str) -> list[str]:
    todo_ids = [
        todo.todo_id
        for todo in records_in(tree, folder, Todo)
        if todo.commit and todo.status != "done" and not todo.merges and not _awaits_own_pr(todo)
    ]
    for name in subfolders_of(tree, folder):
        todo_ids += tree.memo(layout.join(folder, name), _undone_ids)
    return todo_ids


def _awaits_own_pr(todo: Todo) -> bool:
    """Landed work that is given a pull request of its own is still wanted, although its todo is open."""
    return todo.own_pr and not todo.closed and not todo.unwanted
