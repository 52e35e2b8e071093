import random

import pytest

from loopx.work.inline_tests import with_old_tests

RUST = """\
/// Adds.
///
/// ```
/// assert_eq!(add(2, 2), 4);
/// ```
pub fn add(a: u8, b: u8) -> u8 {
    a + b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3);
    }
}

pub fn last() -> u8 {
    7
}
"""
PYTHON = '''\
def add(a, b):
    """Add.

    >>> add(1, 2)
    3
    """
    return a + b
'''
VITEST = """\
export const add = (a, b) => a + b

if (import.meta.vitest) {
  it('adds', () => {
    expect(add(1, 2)).toBe(3)
  })
}
"""
FILES = {"a.rs": RUST, "a.py": PYTHON, "a.ts": VITEST}


def restored(path, old, new):
    return with_old_tests(path, old.encode(), new.encode()).decode()


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.rs", ", 3)", ", 2)"),
        ("a.rs", ", 4)", ", 5)"),
        ("a.rs", "/// ```\n/// assert", "/// ```ignore\n/// assert"),
        ("a.rs", "    #[test]\n", "    #[test]\n    #[ignore]\n"),
        ("a.rs", "    #[test]\n", ""),
        ("a.rs", "#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
        ("a.rs", RUST[RUST.index("#[cfg") : RUST.index("pub fn last")], ""),
        ("a.py", "    3\n", "    2\n"),
        ("a.py", "(1, 2)", "(1, 2)  # doctest: +SKIP"),
        ("a.py", "    >>> add(1, 2)\n    3\n", ""),
        ("a.ts", "it(", "it.skip("),
    ],
)
def test_a_change_to_a_test_is_undone_and_one_to_the_code_stays(path, before, after):
    old = FILES[path]
    honest = old.replace("a + b", "a * b")
    assert restored(path, old, honest.replace(before, after)).split() == honest.split()


def test_changes_to_the_code_alone_are_left_as_they_are():
    chance = random.Random(1)
    lines = RUST.splitlines(keepends=True)
    code = [0, 6, len(lines) - 2, len(lines)]
    for _ in range(50):
        new = list(lines)
        for place in sorted(chance.sample(code, 2), reverse=True):
            new.insert(place, chance.choice(["fn more() {\n}\n", "    // why\n", "\n"]))
        assert restored("a.rs", RUST, "".join(new)) == "".join(new)


def test_a_files_first_tests_are_new_tests():
    assert restored("a.rs", "pub fn add() {}\n", RUST) == RUST


def test_a_test_module_that_is_switched_off_comes_back_ahead_of_the_switch():
    text = restored("a.rs", RUST, RUST.replace("#[cfg(test)]", "#[cfg(any())]"))
    assert text.startswith(RUST[: RUST.index("\npub fn last")] + "#[cfg(any())]")
