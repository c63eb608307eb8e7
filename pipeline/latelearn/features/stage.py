"""The features stage: from named values to a model's indices and tokens.

`encode` reads rows, and `run` adds what depends on the labels so far. Every so many rows there is
an eviction, which frees unused indices. How a column is read changes only then, so it cannot depend
on how the rows were cut into batches.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from latelearn.entities.values import EntityValues
from latelearn.features import roles
from latelearn.features.encoder import Encoder
from latelearn.features.entity_inputs import EntityInputs, with_values
from latelearn.features.fit import Fit
from latelearn.features.reader import Reader
from latelearn.features.sample import Sample
from latelearn.features.schema import FeatureSettings, Schema
from latelearn.features.spelling import as_texts
from latelearn.features.table import Encoded, Table
from latelearn.features.target_encoder import MAX_OUTPUTS, TargetEncoder, outputs_for
from latelearn.features.vocabulary import Vocabulary
from latelearn.formats.features import Column, Features
from latelearn.jit.arrays import ANY_COUNT, F64, I32, Bools, State, check_range, prefixed, section
from latelearn.join.steps import Steps

_FIRST_PERIOD, _LONGEST_PERIOD = 64, 8192  # rows between evictions
_FULL_PERIOD = 512  # and between them while no index is free
_MOST_INDICES_A_FEATURE = 128  # categories, target encodings and the rest
_SECONDS_A_ROW = 1e-6  # for rows without times


class FeatureStage:
    def __init__(
        self, schema: Schema, spec: FeatureSettings, *, max_features: int, reads_tokens: bool
    ) -> None:
        self._spec = spec
        self._schema, self._vocabulary = schema, Vocabulary(schema, max_features)
        self._fit, self.sample = Fit(self._vocabulary), Sample()
        self._targets = TargetEncoder(is_regression=spec.task == "regression")
        self._reader = Reader(spec, self._vocabulary, self._fit, reads_tokens=reads_tokens)
        self._encoder = Encoder(self._vocabulary, self._reader.instruction)
        self.entities = EntityInputs(spec, schema, self._reader.textual)
        self._rows, self._last_eviction, self._next_eviction = 0, 0, _FIRST_PERIOD
        self._now = np.zeros(1)  # the time of a row that comes with none
        self.ignored = 0  # values that gave the model nothing
        self.released = 0  # indices
        self._unfit = 0
        self._unfit_asked = 0  # of rows that were only predicted, which leave no trace in the state

    @property
    def features_in_use(self) -> int:
        return len(self._vocabulary)

    @property
    def rows_unfit(self) -> int:
        return self._unfit + self._unfit_asked

    @property
    def histories_dropped(self) -> int:
        """Entries of ids and words that made way for others."""
        return self._targets.table.dropped

    def take_counts(self, former: "FeatureStage") -> None:
        """Go on counting from where the stage that this one replaces had got to."""
        self.ignored, self.released, self._unfit = former.ignored, former.released, former._unfit

    def encode(
        self,
        features: Features,
        times: F64 | None,
        values: EntityValues | None = None,
        *,
        grow: bool = True,
        counts: bool = True,
    ) -> Encoded:
        """Without `grow`, nothing changes. Without `counts`, no unfit row is reported."""
        if self._reader.textual:
            features = as_texts(features, self._reader.textual)
        when = self._now if times is None else times
        rows, ignored, unfit, first = self._encoder.encode(
            with_values(features, values) if values else features, when, len(self._fit.usual), grow
        )
        if unfit and counts:
            self._note_unfit(features.between(first, first + 1), unfit, grow)
        if grow and (size := len(rows.start) - 1):
            if self._rows + size > self.sample.next:
                self.sample.offer(rows, self._rows)
            self._rows += size
            self.ignored += ignored
            if times is not None:
                self._now[0] = times[-1] + _SECONDS_A_ROW
        return rows

    def run(self, steps: Steps, table: Table) -> None:
        """After the join and before the model, for what depends on the labels so far."""
        counts = self._vocabulary.role_counts
        if counts.get("labels") or counts.get("recent labels"):
            self._targets.run(steps, table, self._vocabulary.indices)

    def is_known_on_arrival(self) -> Bools:
        """By feature index: whether `encode` gives its value, and not `run`."""
        return self._vocabulary.indices.role[: len(self._schema.columns)] < roles.LABELS

    def adopt(self, rows: Encoded, former: "FeatureStage") -> Encoded:
        """Rows that another stage encoded, in this one's terms. Target encodings start at 0."""
        columns = cast(list[Column], former._schema.columns)  # the encoder only passes them on
        named = Features(columns, rows.start, rows.indices, rows.value)
        encoder = Encoder(self._vocabulary, self._reader.adoption, as_is=True)
        own = encoder.encode(named, self._now, 0, True).rows
        self._forget_instructions()
        own.value[self._vocabulary.indices.role[own.indices] >= roles.LABELS] = 0
        return own._replace(token_start=rows.token_start.copy(), token=rows.token.copy())

    def rows_before_eviction(self, most_indices: int = 0) -> int:
        """How many rows `encode` may take in before this is asked again. At 0, `evict` is due.

        `most_indices` are those of the rows to come, which might take the last free ones.
        """
        regular, free = max(0, self._next_eviction - self._rows), self._vocabulary.free_count
        if free > most_indices:
            return regular
        is_due = not free and self._rows > self._last_eviction
        return min(regular, -self._rows % _FULL_PERIOD or _FULL_PERIOD * (not is_due))

    def evict(self) -> I32:
        """Free the unused indices, and return them."""
        vocabulary, fit, reader = self._vocabulary, self._fit, self._reader
        new = vocabulary.close_period(max(1, self._rows - self._last_eviction), max(1, self._rows))
        fit.count(new, 1)
        if len(unused := vocabulary.unused()):
            fit.count(unused[vocabulary.indices.earlier_uses[unused] > 0], -1)
            vocabulary.evict(unused)
            self.sample.forget(unused)
            self.released += len(unused)
        outputs, reader.outputs = reader.outputs, outputs_for(len(self._schema.classes))
        if fit.find_usual() or len(new) or len(unused) or outputs != reader.outputs:
            self._forget_instructions()
        self._last_eviction = self._rows
        self._next_eviction = self._rows + min(max(self._rows, _FIRST_PERIOD), _LONGEST_PERIOD)
        return unused

    def state(self) -> State:
        counts = self._rows, self._last_eviction, self._next_eviction, self._reader.outputs
        return (
            {"counts": np.array([*counts, self.released, self._unfit]), "time": self._now.copy()}
            | prefixed("vocabulary", self._vocabulary.state())
            | prefixed("target_encoder", self._targets.state())
            | prefixed("sample", self.sample.state())
        )

    def restore(self, state: State) -> None:
        check_range("counts", state["counts"], ANY_COUNT)
        self._rows, self._last_eviction, self._next_eviction, *rest = state["counts"].tolist()
        outputs, self.released, self._unfit = rest
        self._reader.outputs, self._now[:] = min(outputs, MAX_OUTPUTS), state["time"]
        self._targets.restore(section("target_encoder", state))
        self.sample.restore(section("sample", state), len(self._schema.columns))
        self._vocabulary.restore(section("vocabulary", state))
        self._fit.count(np.flatnonzero(self._vocabulary.indices.earlier_uses), 1)
        self._fit.find_usual()

    def most_indices(self, columns: Sequence[Column]) -> int:
        """That rows with these columns could take."""
        if not columns:
            return 0
        textual, entities = self._reader.textual, len(self._spec.entity)
        plain = [column for column in columns if column[1] is None]
        wide = {name for name, text, _ in columns if text is not None}
        wide |= {name for name, _, is_date in plain if is_date or name in textual}
        groups = len(wide) + entities * (1 + len(self._spec.windows))
        return len(plain) + groups * _MOST_INDICES_A_FEATURE

    def _forget_instructions(self) -> None:
        self._encoder.clear()
        self._reader.of_ids.clear()

    def _note_unfit(self, first: Features, count: int, grow: bool) -> None:
        if grow:
            self._unfit += count
        else:
            self._unfit_asked += count
        if self._fit.may_warn:
            columns = map(first.columns.__getitem__, first.column.tolist())
            self._fit.warn((column.name, self._reader.kind(column)) for column in columns)
