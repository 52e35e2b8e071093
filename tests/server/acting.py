"""What the tests of acting in the dashboard share."""

import contextlib

from tests.server.looking import expect

BOARD = "#project=project&goal=g"


def settled(page):
    page.evaluate("new Promise((drawn) => setTimeout(drawn))")
    expect(page.locator("#app")).to_have_attribute("aria-busy", "false")


def lane(page, name):
    return page.locator(f"[data-lane={name}]")


def toast(page, text):
    return page.locator(".toast", has_text=text)


def expect_proof(page, project):
    settled(page)
    expect(page.locator(".notices")).to_contain_text(f"Commit {project.tip[:8]}")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def edit_by_hand(project, record_id, old, new):
    path = project.file_of(record_id)
    with project.by_hand() as folder:
        (folder / path).write_text((folder / path).read_text().replace(old, new))


@contextlib.contextmanager
def slow(page, path):
    """The page's requests to this path wait until the block ends."""
    page.evaluate(
        """(path) => {
          const real = fetch;
          const opened = new Promise((open) => (window.letThrough = open));
          window.fetch = (url, options) =>
            url.includes(path) ? opened.then(() => real(url, options)) : real(url, options);
        }""",
        path,
    )
    yield
    page.evaluate("letThrough()")


def fail_next_write(page, after_it_happened=False):
    page.evaluate(
        """(happens) => {
          const real = fetch;
          window.fetch = async (url, options) => {
            if (options.method !== "POST") return real(url, options);
            window.fetch = real;
            if (happens) await real(url, options);
            throw new TypeError("The connection was lost.");
          };
        }""",
        after_it_happened,
    )
