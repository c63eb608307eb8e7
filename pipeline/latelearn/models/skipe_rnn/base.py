"""What the compiled model and its twin share: the upkeep of the arrays, without the arithmetic."""

from latelearn.core.arrays import State
from latelearn.models.contract import Internals, Model, Schema
from latelearn.models.skipe_rnn import state as at
from latelearn.models.skipe_rnn.additions.trends import TRENDS
from latelearn.models.skipe_rnn.format_1 import from_format_1
from latelearn.models.skipe_rnn.memo import MEMO_WIDTH
from latelearn.models.skipe_rnn.options import Options, settings_of
from latelearn.models.skipe_rnn.paper.structure import GROWN, PRUNED, UNITS
from latelearn.models.skipe_rnn.state import new_learnt, with_room
from latelearn.models.skipe_rnn.stored import restored, stored
from latelearn.models.spec import ModelSpec


class SkipERNNBase(Model):
    max_slots = 4096
    memo_width = MEMO_WIDTH

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._settings = settings_of(self._read_options(Options), spec.seed)
        self._learnt = with_room(new_learnt(self._settings.seed), Schema())
        self._room = (0, 0)

    def state(self) -> State:
        return stored(self._learnt)

    def restore(self, state: State, schema: Schema) -> None:
        self._learnt = restored(from_format_1(state) if "counts" in state else state, schema)
        self._room = (-1, -1)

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

    def _make_room(self, schema: Schema) -> bool:
        """Returns whether the schema has grown since the last call."""
        room = len(schema.columns), len(schema.classes)
        if room == self._room:
            return False
        self._room, self._learnt = room, with_room(self._learnt, schema)
        return True
