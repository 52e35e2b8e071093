"""Splitting text into words, for search and for choosing the lessons that bear on a todo."""

import re
import unicodedata

# Scripts that are written without spaces: Thai, kana, and the Han characters. Korean attaches its endings.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"


def spaced(text: str) -> str:
    """The text with each character of those scripts as a word of its own, and full-width letters plain."""
    if text.isascii():
        return text
    return re.sub(f"([{UNSPACED}])", r" \1 ", unicodedata.normalize("NFKC", text))
