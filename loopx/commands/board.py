"""`board`."""

from typing import Annotated, Literal

from loopx.attention import board as view
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, option, reads, request
from loopx.model.values import WORD, Count


@request
class Lanes(Listing):
    limit: Count = option("How many cards to a lane; 0 for all.", default=20)
    projection: Annotated[Literal["work", "issue_fix"], WORD] = option("Which lanes to show.", default="work")


@reads("board")
def board(context: Context, request: Lanes) -> view.Board:
    """Show todos as Kanban lanes."""
    if request.projection == "issue_fix":
        from loopx.capabilities import issue_fix

        return view.board(context, request, view.Projection("issue_fix", issue_fix.TITLES, issue_fix.place))
    return view.board(context, request)
