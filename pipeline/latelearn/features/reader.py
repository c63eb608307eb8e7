"""Decides how each column is read: which indices and tokens a value of it gives.

A decision is packed as an *instruction* for the encoder's kernel. It holds until the next eviction.
"""

import struct
from collections.abc import Sequence
from itertools import compress
from zlib import crc32

from latelearn.entities.settings import NONE, features_of
from latelearn.features import roles
from latelearn.features.fit import Fit
from latelearn.features.roles import Input, Role
from latelearn.features.schema import FeatureSettings
from latelearn.features.tokens import word_count, word_tokens
from latelearn.features.vocabulary import Vocabulary
from latelearn.formats.features import Column
from latelearn.formats.hashes import feature_of, value_token
from latelearn.formats.values.amounts import amount_in

MAX_CATEGORIES = 64  # of one feature with an index of their own; later values share one
MAX_CATEGORY_LENGTH = 256
TEXT_WORDS = 4  # from which a value is split into words even if it has an index
_BUCKETS = 64  # among which a model may divide the values that have no index of their own
_MAX_TEXTS = 16  # texts seldom recur, so a feature of them stops getting indices sooner
_LONG_TEXT_WORDS = 8  # from which the text as a whole gives no token
_ENCODINGS: tuple[Role, ...] = ("labels", "recent labels")
_READY_IN_ADOPTION = ("category", "other", "bucket", *_ENCODINGS)

# An instruction is 64-bit words: these, then its indices, then its tokens.
INDICES, TOKENS, MARKS, FEATURE, CONSTANT, HEADER = range(6)
# Marks, after those of `Fit`. With the first, CONSTANT is read in place of the entry's value.
HAS_CONSTANT, IGNORED = 8, 16
_TOKEN = struct.Struct("=Q")


class Reader:
    def __init__(
        self, spec: FeatureSettings, vocabulary: Vocabulary, fit: Fit, *, reads_tokens: bool
    ) -> None:
        self._spec, self._vocabulary, self._fit = spec, vocabulary, fit
        self._reads_tokens = reads_tokens
        self._whole = {*spec.category, *features_of(spec.entity)}
        self._spellings = vocabulary.schema.spellings
        # Features whose numbers and dates must be turned into text before they are read.
        self.textual = {*self._whole, *spec.text}
        self.textual |= {name for name, spelling in self._spellings.items() if spelling.is_text}
        self._not_ids = {*spec.text, *spec.number, *self._spellings}
        self.outputs = 1  # of a target encoding
        # By feature and length: all but the token of the instruction for an id with no index.
        self.of_ids: dict[tuple[str, int], bytes] = {}

    def kind(self, column: Column) -> roles.Kind:
        if column.name in self._spec.number:
            return "number"
        return "date" if column.is_date else "number" if column.category is None else "text"

    def instruction(self, column: Column | Input, grow: bool) -> bytes:
        if isinstance(column, Input):  # a value of the entity store
            return _packed(roles.public_name(column), self._indices([column], grow), [], 0, 0.0)
        name, text, _ = column
        if text is None or not self._is_further_id(name, text):
            return self._instruction(column, grow)
        if start := self.of_ids.get((name, len(text))):
            return start + _TOKEN.pack(value_token(name, text))
        refusals, instruction = self._vocabulary.refusals, self._instruction(column, grow)
        if refusals == self._vocabulary.refusals:
            self.of_ids[name, len(text)] = instruction[: -_TOKEN.size]
        return instruction

    def _is_further_id(self, name: str, text: str) -> bool:
        """Such values are many, and differ only in their token."""
        vocabulary = self._vocabulary
        return (
            Input(name, "other") in vocabulary
            and Input(name, "category", text) not in vocabulary
            and name not in self._not_ids
            and word_count(text) == 1
            and not vocabulary.role_counts.get("bucket")
        )

    def _instruction(self, column: Column, grow: bool) -> bytes:
        name, kind = column.name, self.kind(column)
        tokens, constant = list[int](), None
        if kind == "date":
            columns = [Input(name, part) for part in roles.DATE_PARTS]
            columns += [Input(name, "weekday", argument=day) for day in range(7)]
        elif column.category is None:
            columns = [Input(name)]
        elif kind == "number":
            constant = amount_in(column.category)
            columns = [] if constant is None else [Input(name)]
        else:
            spelling, text = self._spellings.get(name), column.category
            columns, tokens = self._of_text(name, spelling.of(text) if spelling else text)
            constant = float(len(column.category))
        indices = self._indices(columns, grow)
        marks = self._fit.marks(name, kind) | HAS_CONSTANT * (constant is not None)
        marks |= IGNORED * (not indices and not (tokens and self._reads_tokens))
        return _packed(name, indices, tokens, marks, constant or 0.0)

    def adoption(self, column: Input, grow: bool) -> bytes:
        """For an index of another model's, whose value is ready. Its row keeps its tokens."""
        name, role = column.name, column.role
        if role in _ENCODINGS:
            columns = []  # another model's target encoding is not this one's
        elif roles.value_of(column):
            columns = [column] if column in self._vocabulary else []
        elif role == "category":
            columns = self._of_text(name, column.category or "")[0]
            columns = [each for each in columns if each.role in _READY_IN_ADOPTION]
        elif role in ("other", "bucket"):
            columns = [Input(name, "other"), *self._encodings(name, True)]
        else:
            columns = [column, *(self._encodings(name, True) if role == "length" else [])]
        return _packed(name, self._indices(columns, grow), [], 0, 0.0)

    def _indices(self, columns: Sequence[Input], grow: bool) -> list[int]:
        indices = [self._vocabulary.index_for(column, grow) for column in columns]
        return [index for index in indices if index >= 0]

    def _of_text(self, name: str, text: str) -> tuple[list[Input], list[int]]:
        vocabulary = self._vocabulary
        own, other = Input(name, "category", text), Input(name, "other")
        words = 1 if name in self._whole else word_count(text)
        is_text = words >= TEXT_WORDS or name in self._spec.text
        has_index = own in vocabulary or not (
            other in vocabulary
            or vocabulary.categories[name] >= (_MAX_TEXTS if is_text else MAX_CATEGORIES)
            or name in self._spec.text
        )
        if len(text) > MAX_CATEGORY_LENGTH:
            has_index, columns = False, self._bucket(name, text)
        else:
            columns = [own] if has_index else [*self._bucket(name, text), other]
        tokens = [value_token(name, text)] if words < _LONG_TEXT_WORDS else []
        if is_text or (words > 1 and not has_index):
            tokens += word_tokens(name, text)
            columns.append(Input(name, "length"))
        is_id = not has_index or vocabulary.is_established(other)
        return columns + self._encodings(name, is_text or is_id), tokens

    def _bucket(self, name: str, text: str) -> list[Input]:
        """Buckets are never made here, but a model that has them goes on using them."""
        if not self._vocabulary.role_counts["bucket"]:
            return []
        number = crc32(text.encode(errors="surrogatepass")) % _BUCKETS
        bucket = Input(name, "bucket", argument=number)
        return [bucket] if bucket in self._vocabulary else []

    def _encodings(self, name: str, of_tokens: bool) -> list[Input]:
        # With windows, the entity store has an entity's recent labels.
        has_no_windows = name in self._spec.entity and self._spec.windows == (NONE,)
        wanted = of_tokens and not self._reads_tokens, has_no_windows
        chosen = compress(_ENCODINGS, wanted)
        return [Input(name, role, argument=n) for role in chosen for n in range(self.outputs)]


def _packed(name: str, indices: list[int], tokens: list[int], marks: int, constant: float) -> bytes:
    header = len(indices), len(tokens), marks, feature_of(name), constant
    return struct.pack(f"=4qd{len(indices) + len(tokens)}Q", *header, *indices, *tokens)
