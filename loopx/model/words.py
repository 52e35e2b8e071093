"""Splitting text into words, for search and for choosing the lessons that bear on a todo."""

import re
import unicodedata
from functools import lru_cache

# Scripts that are written without spaces: Thai, kana, and the Han characters. Korean attaches its endings.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
STEM_LENGTH = 6
_COMMON = """add after all also always an and any are as at be before but by can do does each for from has
have if in into is it its make must never new no not of on one only or should so than that the their then
there this to use was we when which will with you"""
COMMON_WORDS = frozenset(_COMMON.split())


def spaced(text: str) -> str:
    """The text with each character of those scripts as a word of its own, and full-width letters plain."""
    if text.isascii():
        return text
    return re.sub(f"([{UNSPACED}])", r" \1 ", unicodedata.normalize("NFKC", text))


@lru_cache(maxsize=4096)
def terms(text: str) -> frozenset[str]:
    """What two texts on one subject have in common: the starts of their words, or pairs of characters."""
    text = unicodedata.normalize("NFKC", text).casefold()
    found = set()
    if not text.isascii():
        found.update(re.findall(f"(?=([{UNSPACED}]{{2}}))", text))
        text = re.sub(f"[{UNSPACED}]", " ", text)
    words = set(re.findall(r"[^\W_]{2,}", text)) - COMMON_WORDS
    found.update(word.removesuffix("s")[:STEM_LENGTH] for word in words)
    return frozenset(found)
