"""Lets a model of format 1 go on reading its categories as it did.

Then, a string was a category even if it spelt a number or a date, and the values of a feature that
had too many shared 64 buckets. All of that shows in the model's columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from zlib import crc32

import numpy as np

from latelearn.features.overrides import text_of
from latelearn.features.roles import derived, is_derived
from latelearn.formats.features import Column
from latelearn.formats.values.rules import read_text
from latelearn.jit.arrays import State

_BUCKETS = 64
_MANY_USES = 1000


def vocabulary_from_format_1(indices: int) -> State:
    """Format 1 counted no uses, so no index is taken for a stray."""
    nothing = np.zeros(indices, np.int64)
    earlier = nothing + _MANY_USES
    return {"uses": nothing, "earlier_uses": earlier, "idle": nothing, "share": np.zeros(indices)}


class Legacy:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._buckets = {c for c in columns if is_derived(c) and (c.category or "")[1:].isdigit()}
        self._spellings: dict[tuple[str, str], str] = {}  # by a name and today's text of a value
        self._digits: dict[str, int] = {}  # of the features whose values all have as many
        spelt = defaultdict[str, list[str]](list)
        for name, text, _ in columns:
            if text is None or is_derived(Column(name, text)):
                continue
            if isinstance(value := read_text(text), float | datetime):
                spelt[name].append(text)
                value = text_of(value)
            if isinstance(value, str):
                self._spellings.setdefault((name, value), text)
                self._spellings[name, text] = text
        self._spellings = {key: text for key, text in self._spellings.items() if key[1] != text}
        # A feature that also came as numbers, or that overflowed with prices or dates, is better
        # read as what it spells.
        numbers = {c.name for c in columns if c.category is None}
        overflowed = {c.name for c in self._buckets}
        self.textual = set()
        for name, texts in spelt.items():
            is_code = all(text.isdigit() for text in texts)
            if name not in numbers and (is_code or name not in overflowed):
                self.textual.add(name)
                if is_code and name in overflowed and len(set(map(len, texts))) == 1:
                    self._digits[name] = len(texts[0])

    def spelling(self, name: str, text: str) -> str:
        """As the model first met the value, such as `02134` for 2134."""
        if (known := self._spellings.get((name, text))) is not None:
            return known
        return text.zfill(self._digits[name]) if name in self._digits and text.isdigit() else text

    def bucket(self, name: str, text: str) -> list[Column]:
        if not self._buckets:
            return []
        bucket = derived(name, str(crc32(text.encode(errors="surrogatepass")) % _BUCKETS))
        return [bucket] if bucket in self._buckets else []
