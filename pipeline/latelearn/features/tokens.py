"""Splits free text into words, and gives their tokens."""

import re
from functools import lru_cache

from latelearn.formats.hashes import WORD_BIT, value_token

MAX_WORDS = 256  # different ones, of one text
MAX_TEXT_LENGTH = 8192  # characters that are searched for words
# Scripts that are written without spaces: each character counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
# A run of letters, with the vowel signs of India's scripts; a run of digits; or one other sign.
_WORD = re.compile(rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0dff])+|\d+|[^\s.,'_]")


def word_count(text: str) -> int:
    """Roughly. An id counts as one word, whatever signs it holds."""
    text = text[:MAX_TEXT_LENGTH]
    unspaced = 0 if text.isascii() else len(_UNSPACED_CHARACTER.findall(text))
    return len(text.split()) + unspaced // 2


def word_tokens(name: str, text: str) -> list[int]:
    """In lower case. A number also gives its length, which is what phone numbers share."""
    words = _WORD.findall(text[:MAX_TEXT_LENGTH].casefold())
    words += [f"#{len(word)}" for word in words if word[0].isdigit()]
    return [_word_token(name, word) for word in list(dict.fromkeys(words))[:MAX_WORDS]]


@lru_cache(2**15)
def _word_token(name: str, word: str) -> int:
    return value_token(name, word) | WORD_BIT
