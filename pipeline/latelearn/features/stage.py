"""The features stage: from named values to a model's slots and tokens."""

import numpy as np

from latelearn.core.arrays import F64, I32, State
from latelearn.core.features import Features
from latelearn.core.steps import Encoded, Steps, Table
from latelearn.features.vocabulary import Vocabulary
from latelearn.models.contract import Schema


class FeatureStage:
    def __init__(self, schema: Schema, max_slots: int) -> None:
        self._schema, self._vocabulary = schema, Vocabulary(schema, max_slots)
        self.ignored = 0  # values that got no slot

    def encode(self, features: Features, times: F64 | None, *, grow: bool = True) -> Encoded:
        """Before the join. Without `grow`, nothing changes."""
        slots = self._vocabulary.encode(features, grow=grow)
        self.ignored += grow * (len(features.value) - len(slots.value))
        no_tokens = np.zeros(len(slots.start), np.int64), np.zeros(0, np.uint64)
        return Encoded(slots.start, slots.column, slots.value, *no_tokens)

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        """After the join and before the model, for what depends on the labels so far."""

    def adopt(self, rows: Encoded, former: "FeatureStage") -> Encoded:
        """Rows that another stage encoded, in this one's terms."""
        named = Features.from_entries(former._schema.columns, rows.start, rows.slot, rows.value)
        return self.encode(named, None)

    def rows_before_review(self) -> int | None:
        """How many more rows `encode` may take in. At 0, `review` is called before any other."""
        return None

    def review(self) -> I32:
        """Let unused slots go, and return them."""
        return np.zeros(0, np.int32)

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        """`state` is empty for a model of format 1."""
