"""When the boosted trees are refitted, and when the new ones take over.

A fit runs in a thread of its own. Its trees take over after a set number of rows, and not when
they happen to be ready, so results do not depend on the thread's speed. Only rows that come faster
than that allows for have to wait. The stored state says which examples are being fitted, and a
restored model fits them again.
"""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from latelearn.core.arrays import I64, Bools, State, fill
from latelearn.models.panel import examples
from latelearn.models.panel.boosted import Ensemble, catch_up, new_ensemble, new_walk
from latelearn.models.panel.examples import ADDED, DUE_EXAMPLES, DUE_ROWS, SPARE_ROWS, WIDTH
from latelearn.models.panel.fitting import fit

_NEXT_FIT, _FIRST, _STOP, _CLASSES = range(2, 6)  # the rest of a plan
_NEVER = 2**62
_FEWEST_APART = 100  # examples
_LEAST_LAG = 50  # rows
# The examples grow by a share between fits: the first while the trees have all the weight, and at
# most the second. Beyond `_MATURE` examples, fits come no further apart.
_GROWTH = (0.13, 0.4)
_SLOWING = 1.15  # from one fit to the next, at most: trees with no weight may only be stale
_MATURE = 5 * examples.MOST_ROWS


class Refits:
    def __init__(self, seed: int) -> None:
        self.columns, self.examples = examples.new_columns(), examples.new_examples()
        self.ensemble = new_ensemble()
        self.plan: I64 = np.array([_FEWEST_APART, _NEVER, _FEWEST_APART, 0, 0, 0])
        self._is_code: Bools = np.zeros(0, np.bool_)  # by column of the fit under way
        self._seed, self._growth = seed, _GROWTH[0]
        self._running: Future[Ensemble] | None = None

    @property
    def is_interrupted(self) -> bool:
        return self._running is None and self.plan[DUE_ROWS] != _NEVER

    def need_attention(self, rows: int) -> bool:
        return self._is_due(rows) or self.examples.totals[WIDTH] > self.examples.values.shape[1]

    def attend(self, rows: int, classes: int, spread: float, weight: float) -> None:
        """Do what has fallen due. `weight` is the trees' own, and `classes` 0 for regression."""
        plan, (_, added, width) = self.plan, self.examples.totals
        if width > self.examples.values.shape[1]:
            self.examples = examples.widened(self.examples, int(width))
        if not self._is_due(rows):
            return
        if running := self.resume():
            self.ensemble, self._running = running.result(), None
            since = examples.batch_of(self.examples, int(plan[_STOP]), int(added), self._is_code)
            since = examples.without_corrected(since)
            catch_up(self.ensemble, new_walk(), spread, since, np.zeros(max(2, classes)))
            plan[DUE_EXAMPLES], plan[DUE_ROWS] = plan[_NEXT_FIT], _NEVER
        if added >= plan[_NEXT_FIT]:
            self._begin(rows, classes, weight)

    def resume(self) -> Future[Ensemble] | None:
        """The fit that the plan calls for, if any. It is started if it is not running."""
        if self.is_interrupted:
            first, stop, classes = self.plan[_FIRST:].tolist()
            batch = examples.batch_of(self.examples, first, stop, self._is_code)
            thread = ThreadPoolExecutor(1, "latelearn-trees")
            self._running = thread.submit(fit, batch, classes, self._seed + stop)
            thread.shutdown(wait=False)
        return self._running

    def state(self) -> State:
        rows, width = self._rows_needed(), self.examples.totals[WIDTH]
        return {name: array.copy() for name, array in self._by_stored_name().items()} | {
            "examples.values": self.examples.values[rows, :width],
            "examples.about": self.examples.about[rows],
            "growth": np.array([self._growth]),
        }

    def restore(self, state: State) -> None:
        """`columns` must have room for the model's slots."""
        self.ensemble = new_ensemble(len(state["ensemble.value"]))
        self._is_code = np.zeros(len(state["is_code"]), np.bool_)
        fill(self._by_stored_name(), state)
        rows, width = self._rows_needed(), int(self.examples.totals[WIDTH])
        self.examples = examples.widened(self.examples, width)
        self.examples.values[rows, :width] = state["examples.values"]
        self.examples.about[rows] = state["examples.about"]
        [self._growth] = state["growth"].tolist()

    def _by_stored_name(self) -> State:
        return {
            "columns.column": self.columns.column,
            "columns.seen": self.columns.seen,
            "columns.origin": self.columns.origin,
            "columns.source": self.columns.source,
            "ensemble.column": self.ensemble.column,
            "ensemble.threshold": self.ensemble.threshold,
            "ensemble.codes": self.ensemble.codes,
            "ensemble.children": self.ensemble.children,
            "ensemble.value": self.ensemble.value,
            "ensemble.sizes": self.ensemble.sizes,
            "ensemble.rate": self.ensemble.rate,
            "examples.totals": self.examples.totals,
            "plan": self.plan,
            "is_code": self._is_code,
        }

    def _is_due(self, rows: int) -> bool:
        added = self.examples.totals[ADDED]
        return bool(added >= self.plan[DUE_EXAMPLES] or rows >= self.plan[DUE_ROWS])

    def _rows_needed(self) -> I64:
        oldest, added, _ = self.examples.totals
        is_fitting = self.plan[DUE_ROWS] != _NEVER
        return examples.positions(self.plan[_FIRST] if is_fitting else oldest, added)

    def _begin(self, rows: int, classes: int, weight: float) -> None:
        examples.free_columns(self.examples, self.columns)
        oldest, added, width = self.examples.totals.tolist()
        self._growth = min(_GROWTH[0] / max(weight, 1e-3), _SLOWING * self._growth, _GROWTH[1])
        apart = max(_FEWEST_APART, int(self._growth * min(added, _MATURE)))
        lag = min(_LEAST_LAG + min(apart // 2, added // 16), SPARE_ROWS)
        self.plan[:] = added + SPARE_ROWS, rows + lag, added + apart, oldest, added, classes
        self._is_code = examples.holds_codes(self.columns)[:width]
        self.resume()
