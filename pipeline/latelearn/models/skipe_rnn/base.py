"""What the compiled model and its twin share: the upkeep of the arrays, without the arithmetic."""

from latelearn.features.schema import Schema
from latelearn.jit.arrays import F32, I32, State, check_range
from latelearn.join.steps import LEARN, OBSERVE
from latelearn.models.contract import Internals, Model
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.tracker_control import wants_tracker
from latelearn.models.skipe_rnn.additions.tracker_seeding import start_tracker
from latelearn.models.skipe_rnn.additions.trend_choice import choose_trends, wants_choice
from latelearn.models.skipe_rnn.context import (
    CONTEXT_WIDTH,
    GUESS,
    LATEST,
    LENT,
    SAMPLED_INDEX,
    TRENDS,
)
from latelearn.models.skipe_rnn.forgetting import forget
from latelearn.models.skipe_rnn.options import Options, settings_of
from latelearn.models.skipe_rnn.paper.structure import GROWN, PRUNED, UNITS
from latelearn.models.skipe_rnn.state import new_learnt, resized
from latelearn.models.skipe_rnn.stored import restored, stored
from latelearn.models.spec import ModelSpec


class SkipERNNBase(Model):
    max_features = 4096
    context_width = CONTEXT_WIDTH

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._settings = settings_of(self._read_options(Options), spec.seed)
        self._learnt = resized(new_learnt(self._settings.seed), Schema())
        self._sizes = (0, 0)

    def state(self) -> State:
        return stored(self._learnt)

    def restore(self, state: State, schema: Schema) -> None:
        self._learnt = restored(state, schema)
        self._sizes = (-1, -1)

    def check_contexts(self, contexts: F32, schema: Schema) -> None:
        check_range("context", contexts[:, [LENT, LATEST, GUESS]], len(schema.classes) + 1)
        check_range("context", contexts[:, SAMPLED_INDEX], self.max_features + 1)

    def forget(self, indices: I32) -> None:
        forget(self._learnt, indices[indices < self._learnt.counts[at.WIDTH]])
        self._sizes = (-1, -1)

    def internals(self, schema: Schema) -> Internals:
        counts, changes = self._learnt.counts.tolist(), self._learnt.structure.counts.tolist()
        width, classes, units = counts[at.WIDTH], counts[at.CLASSES], changes[UNITS]
        fan_in = width + min(width, TRENDS) * self._settings.trends
        return Internals(
            hidden_units=units,
            parameters=units * (fan_in + 1 + classes) + classes + 2 * self._settings.skip,
            units_grown=changes[GROWN],
            units_pruned=changes[PRUNED],
            lent_checked=counts[at.LENT_CHECKED],
            lent_right=counts[at.LENT_RIGHT],
        )

    def _finish_step(self, kind: int) -> None:
        """Do the rare work that a step of this kind may have made due."""
        if kind & OBSERVE and wants_tracker(self._learnt.counts, self._settings):
            start_tracker(self._learnt)
        if kind == LEARN and wants_choice(self._learnt.counts, self._settings):
            choose_trends(self._learnt)

    def _resize(self, schema: Schema) -> bool:
        """Returns whether the schema has grown since the last call."""
        sizes = len(schema.columns), len(schema.classes)
        if sizes == self._sizes:
            return False
        self._sizes, self._learnt = sizes, resized(self._learnt, schema)
        return True
