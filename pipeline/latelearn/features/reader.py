"""Decides how each column is read: which indices and tokens a value of it gives.

A decision is packed as an *instruction* for the encoder's kernel, and holds until the next review.
"""

import re
import struct
from collections.abc import Sequence

from latelearn.features import roles
from latelearn.features.fit import Fit
from latelearn.features.format_1 import Legacy
from latelearn.features.roles import derived
from latelearn.features.schema import OTHER, FeatureSettings
from latelearn.features.tokens import feature_of, value_token, word_count, word_tokens
from latelearn.features.vocabulary import Vocabulary
from latelearn.formats.features import Column
from latelearn.formats.values.spellings import number_in

MAX_CATEGORIES = 64  # of one feature with an index of their own; later values share one
MAX_CATEGORY_LENGTH = 256
TEXT_WORDS = 4  # from which a value is split into words even if it has an index
MAX_DISTANCES = 32  # numbers that are set against each entity's own level
_MAX_TEXTS = 16  # texts seldom recur, so a feature of them stops getting indices sooner
_LONG_TEXT_WORDS = 8  # from which the text as a whole gives no token
_NUMBER = re.compile(r"([-−]?)[^\d.\-−]{0,8}?([-−]?)(\.?\d(?:[\d,.]*\d)?)\D{0,24}")

# An instruction is 64-bit words: these, then its indices, then its tokens.
INDICES, TOKENS, MARKS, FEATURE, CONSTANT, HEADER = range(6)
# Marks, after those of `Fit`. With the first, CONSTANT is read in place of the entry's value.
HAS_CONSTANT, IGNORED = 8, 16


class Reader:
    def __init__(
        self, spec: FeatureSettings, vocabulary: Vocabulary, fit: Fit, *, reads_tokens: bool
    ) -> None:
        self._spec, self._vocabulary, self._fit = spec, vocabulary, fit
        self._reads_tokens = reads_tokens
        self._whole = {*spec.category, *spec.entity}
        self._legacy = Legacy([])
        # Features whose numbers and dates must be turned into text before they are read.
        self.textual = {*self._whole, *spec.text}
        self.outputs = 1  # of a history of labels

    def keep_to_format_1(self) -> None:
        self._legacy = Legacy(self._vocabulary.schema.columns)
        self.textual |= self._legacy.textual

    def kind(self, column: Column) -> roles.Kind:
        if column.name in self._spec.number:
            return "number"
        return "date" if column.is_date else "number" if column.category is None else "text"

    def instruction(self, column: Column, grow: bool) -> bytes:
        name, kind = column.name, self.kind(column)
        tokens, constant = list[int](), None
        if kind == "date":
            columns = [derived(name, part) for part in (*roles.DATE_PARTS, *roles.WEEKDAYS)]
        elif column.category is None:
            columns = self._of_number(name)
        elif kind == "number":
            constant = _number_within(column.category)
            columns = [] if constant is None else self._of_number(name)
        else:
            columns, tokens = self._of_text(name, self._legacy.spelling(name, column.category))
            constant = float(len(column.category))
        indices = self._indices(columns, grow)
        marks = self._fit.marks(name, kind) | HAS_CONSTANT * (constant is not None)
        marks |= IGNORED * (not indices and not (tokens and self._reads_tokens))
        return _packed(name, indices, tokens, marks, constant or 0.0)

    def adoption(self, column: Column, grow: bool) -> bytes:
        """For an index of another model's, whose value is ready. Its row keeps its tokens."""
        name, (role, argument) = column.name, roles.role_of(column, self._spec.entity)
        if role >= roles.LABELS or (role >= roles.COUNT and argument < 0):
            columns = []  # another model's history of labels is not this one's
        elif role != roles.CATEGORY:
            is_length = column == derived(name, "length")
            columns = [column, *(self._histories(name, True) if is_length else [])]
        elif column.category is None or roles.is_derived(column):
            columns = [Column(name, OTHER), *self._histories(name, True)]
        else:
            columns = self._of_text(name, column.category)[0]
            columns = [c for c in columns if roles.role_of(c)[0] in _READY_IN_ADOPTION]
        return _packed(name, self._indices(columns, grow), [], 0, 0.0)

    def _indices(self, columns: Sequence[Column], grow: bool) -> list[int]:
        indices = [self._vocabulary.index_for(column, grow) for column in columns]
        return [index for index in indices if index >= 0]

    def _of_number(self, name: str) -> list[Column]:
        vocabulary, entities = self._vocabulary, self._spec.entity
        has_room = vocabulary.role_counts[roles.DISTANCE] < MAX_DISTANCES * len(entities)
        distances = (derived(name, f"for {entity}") for entity in entities)
        return [Column(name), *(each for each in distances if has_room or each in vocabulary)]

    def _of_text(self, name: str, text: str) -> tuple[list[Column], list[int]]:
        vocabulary, own, other = self._vocabulary, Column(name, text), Column(name, OTHER)
        words = 1 if name in self._whole else word_count(text)
        is_text = words >= TEXT_WORDS or name in self._spec.text
        has_index = own in vocabulary or not (
            other in vocabulary
            or vocabulary.categories[name] >= (_MAX_TEXTS if is_text else MAX_CATEGORIES)
            or name in self._spec.text
        )
        if len(text) > MAX_CATEGORY_LENGTH or roles.is_derived(own):
            has_index, columns = False, self._legacy.bucket(name, text)
        else:
            columns = [own] if has_index else [*self._legacy.bucket(name, text), other]
        tokens = [value_token(name, text)] if words < _LONG_TEXT_WORDS else []
        if is_text or (words > 1 and not has_index):
            tokens += word_tokens(name, text)
            columns.append(derived(name, "length"))
        if name in self._spec.entity:
            columns += [derived(name, part) for part in roles.ENTITY_PARTS]
        is_id = not has_index or vocabulary.is_reviewed(other)
        return columns + self._histories(name, is_text or is_id), tokens

    def _histories(self, name: str, of_tokens: bool) -> list[Column]:
        parts = ["labels"] * (of_tokens and not self._reads_tokens)
        parts += ["recent labels"] * (name in self._spec.entity)
        return [derived(name, f"{part} {n}") for part in parts for n in range(self.outputs)]


_READY_IN_ADOPTION = (roles.CATEGORY, roles.LABELS, roles.RECENT_LABELS)


def _packed(name: str, indices: list[int], tokens: list[int], marks: int, constant: float) -> bytes:
    header = len(indices), len(tokens), marks, feature_of(name), constant
    return struct.pack(f"=4qd{len(indices) + len(tokens)}Q", *header, *indices, *tokens)


def _number_within(text: str) -> float | None:
    """The one number in a text such as `$1,200.50` or `-3 °C`."""
    parts = _NUMBER.fullmatch(text)
    if parts is None or (number := number_in(parts[3])) is None:
        return None
    return -number if parts[1] or parts[2] else number
