"""`board`."""

from typing import Annotated, Literal

from loopx.kernel.operation import Listing, option, reads, request
from loopx.kernel.scope import Scope
from loopx.model.values import WORD, Count
from loopx.views import board as view


@request
class Lanes(Listing):
    limit: Count = option("How many cards to a lane; 0 for all.", default=20)
    projection: Annotated[Literal["work", "issue_fix"], WORD] = option("Which lanes to show.", default="work")


@reads("board")
def board(scope: Scope, request: Lanes) -> view.Board:
    """Show todos as Kanban lanes."""
    if request.projection == "issue_fix":
        from loopx.capabilities import issue_fix

        return view.board(scope, request, view.Projection("issue_fix", issue_fix.TITLES, issue_fix.place))
    return view.board(scope, request)
