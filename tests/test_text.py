from datetime import UTC, datetime, timedelta

import pytest

from loopx import text
from loopx.model import times


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [(-0.2, "just now"), (0.7, "within a minute"), (-5.5, "5m ago"), (150, "in 2h"), (-3000, "2d ago")],
)
def test_a_time_is_given_in_its_largest_whole_unit(minutes, expected):
    assert text.ago(times.stamp(datetime.now(UTC) + timedelta(minutes=minutes))) == expected


def test_a_table_aligns_wide_and_coloured_cells_and_drops_empty_columns():
    rows = [("日本", None, "a\nb"), ("\033[1mx\033[0m", "", 0)]
    assert list(text.table(rows, "> ")) == ["> 日本  a b", "> \033[1mx\033[0m     0"]


def test_a_result_without_a_renderer_shows_the_fields_that_are_set():
    result = {"ok": True, "todo_id": "t", "done": False, "none": [], "rows": [{"a": 1, "b": None}, {"a": 0}]}
    assert list(text.fields(result)) == ["todo id  t", "done     no", "rows     a: 1; a: 0"]
