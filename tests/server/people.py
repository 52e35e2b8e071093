"""People who use the dashboard in different ways. Each checks every screen that they look at."""

import json
import re

import pytest

from tests.server.looking import button, expect, expect_usable
from tests.support import ROOT

MOST_TABS = 150
NEXT_KEY = """(wanted) => wanted === document.activeElement ? null
    : wanted.compareDocumentPosition(document.activeElement) & 2 ? "Tab" : "Shift+Tab" """
# All that is shown or read aloud, less code, names and what a program printed.
WORDS_ON_SCREEN = """() => [...document.querySelectorAll("#app *")]
    .filter((node) => node.checkVisibility({ visibilityProperty: true }))
    .filter((node) => !node.closest("code, .id, .lines, .log .text, .avatar, [lang=en]"))
    .flatMap((node) => [
        [...node.childNodes].map((child) => child.data ?? " ").join(""),
        node.ariaLabel ?? "",
        node.placeholder ?? "",
    ])"""


class Person:
    def __init__(self, page):
        self.page = page

    def said(self, phrase, *values):
        return phrase.format(*values)

    def look(self):
        expect_usable(self.page)

    def sees(self, selector, phrase, *values):
        expect(self.page.locator(selector)).to_contain_text(self.said(phrase, *values))
        self.look()

    def press(self, phrase, *values, within=None):
        self.use(button(within or self.page, self.said(phrase, *values)))

    def follow(self, words):
        self.use(self.page.locator("main").get_by_role("link", name=words).first)

    def open(self, tab):
        self.use(self.page.locator(".tabs a", has_text=self.said(tab)))

    def write(self, text, label, *values):
        self.reach(self.page.get_by_label(self.said(label, *values), exact=True))
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(text)


class Typist(Person):
    """Someone at a desk, who reads English and has only a keyboard."""

    def reach(self, control):
        expect(control).to_be_enabled()
        for _ in range(MOST_TABS):
            key = control.evaluate(NEXT_KEY)
            if key is None:
                return
            self.page.keyboard.press(key)
        pytest.fail(f"Tab does not reach {control}")

    def use(self, control):
        self.reach(control)
        self.page.keyboard.press("Enter")

    def choose(self, radio):
        self.reach(radio)
        self.page.keyboard.press("Space")


class Traveller(Person):
    """Someone with a phone, who taps and reads Chinese. The only English that they may see is in `theirs`."""

    def __init__(self, page, theirs):
        super().__init__(page)
        page.add_init_script("Object.defineProperty(navigator, 'language', {value: 'zh-CN'})")
        self.theirs = re.compile("|".join(map(re.escape, sorted(theirs, key=len, reverse=True))))
        self.chinese = {}
        for path in sorted((ROOT / "templates/dashboard").glob("*.zh.json")):
            self.chinese.update(json.loads(path.read_text()))

    def said(self, phrase, *values):
        return self.chinese[phrase].format(*values)

    def english(self):
        shown = self.page.evaluate(WORDS_ON_SCREEN)
        return {text for text in shown if re.search("[A-Za-z]{2}", self.theirs.sub("", text))}

    def look(self):
        super().look()
        assert not self.english(), self.english()

    def use(self, control):
        control.tap()

    reach = choose = use
