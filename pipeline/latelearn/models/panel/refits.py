"""When the boosted trees and the discriminant are refitted, and when the new ones take over.

A fit runs in a thread of its own. Its models take over after a set number of rows, and not when
they happen to be ready, so results do not depend on the thread's speed. Only rows that come faster
than that allows for have to wait. The stored state says which examples are being fitted, and a
restored model fits them again.
"""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from latelearn.jit.arrays import F64, I64, Bools, State, fill
from latelearn.models.panel import boosted, discriminant, discriminant_fitting, examples
from latelearn.models.panel.boosted import Ensemble, new_ensemble, new_walk
from latelearn.models.panel.discriminant import Discriminant, new_discriminant, new_place
from latelearn.models.panel.examples import ADDED, DUE_EXAMPLES, DUE_ROWS, SPARE_ROWS, WIDTH, Batch
from latelearn.models.panel.fitting import fit

_NEXT_FIT, _FIRST, _STOP, _CLASSES = range(2, 6)  # the rest of a plan
_NEVER = 2**62
_FEWEST_APART = 100  # examples
_LEAST_LAG = 50  # rows
# The examples grow by a share between fits: the first while the fitted models have all the weight,
# and at most the second. Beyond `_MATURE` examples, fits come no further apart.
_GROWTH = (0.13, 1.0)
_SLOWING = 1.15  # from one fit to the next, at most: trees with no weight may only be stale
_MATURE = 5 * examples.MOST_ROWS
# With two classes the discriminant adds nothing to the trees. It is kept ready for a third while
# there are fewer examples than this.
_YOUNG = 3000


class Refits:
    def __init__(self, seed: int, has_trees: bool, has_discriminant: bool) -> None:
        self.columns, self.examples = examples.new_columns(), examples.new_examples()
        self.ensemble, self.discriminant = new_ensemble(), new_discriminant()
        self._has_trees, self._has_discriminant = has_trees, has_discriminant
        self.plan: I64 = np.array([_FEWEST_APART, _NEVER, _FEWEST_APART, 0, 0, 0])
        self._is_code: Bools = np.zeros(0, np.bool_)  # by column of the fit under way
        self._origin: F64 = np.zeros(examples.COLUMNS)  # likewise
        self._seed, self._growth = seed, _GROWTH[0]
        self._running: Future[tuple[Ensemble, Discriminant]] | None = None

    def make_room(self, indices: int, classes: int) -> None:
        self.columns = examples.fitted_columns(self.columns, indices)
        self.discriminant = discriminant.with_classes(self.discriminant, classes)

    @property
    def is_interrupted(self) -> bool:
        return self._running is None and self.plan[DUE_ROWS] != _NEVER

    def need_attention(self, rows: int) -> bool:
        return self._is_due(rows) or self.examples.totals[WIDTH] > self.examples.values.shape[1]

    def attend(self, rows: int, classes: int, spread: float, weight: float) -> None:
        """Do what has fallen due. `weight` is the fitted models', and `classes` 0 for numbers."""
        plan, (_, added, width) = self.plan, self.examples.totals
        if width > self.examples.values.shape[1]:
            self.examples = examples.widened(self.examples, int(width))
        if not self._is_due(rows):
            return
        if running := self.resume():
            (self.ensemble, fitted), self._running = running.result(), None
            self.discriminant = discriminant.with_classes(fitted, len(self.discriminant.counts))
            since = examples.batch_of(self.examples, int(plan[_STOP]), int(added), self._is_code)
            since = examples.without_corrected(since)
            boosted.catch_up(self.ensemble, new_walk(), spread, since, np.zeros(max(2, classes)))
            discriminant.catch_up(self.discriminant, new_place(), since)
            plan[DUE_EXAMPLES], plan[DUE_ROWS] = plan[_NEXT_FIT], _NEVER
        if added >= plan[_NEXT_FIT]:
            self._begin(rows, classes, weight)

    def resume(self) -> Future[tuple[Ensemble, Discriminant]] | None:
        """The fit that the plan calls for, if any. It is started if it is not running."""
        if self.is_interrupted:
            first, stop, classes = self.plan[_FIRST:].tolist()
            batch = examples.batch_of(self.examples, first, stop, self._is_code)
            thread = ThreadPoolExecutor(1, "latelearn-trees")
            self._running = thread.submit(self._fit, batch, self._origin, classes, stop)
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
        """There must be room for the model's indices and classes."""
        self.ensemble = new_ensemble(len(state["ensemble.value"]))
        if self._has_discriminant:
            inputs, classes = len(state["discriminant.column"]), len(self.discriminant.counts)
            self.discriminant = new_discriminant(inputs, classes)
        self._is_code = np.zeros(len(state["is_code"]), np.bool_)
        fill(self._by_stored_name(), state)
        self.ensemble = boosted.indexed(self.ensemble)
        rows, width = self._rows_needed(), int(self.examples.totals[WIDTH])
        self.examples = examples.widened(self.examples, width)
        self.examples.values[rows, :width] = state["examples.values"]
        self.examples.about[rows] = state["examples.about"]
        [self._growth] = state["growth"].tolist()

    def _fit(
        self, batch: Batch, origin: F64, classes: int, stop: int
    ) -> tuple[Ensemble, Discriminant]:
        batch = examples.without_corrected(batch)
        ensemble = fit(batch, classes, self._seed + stop) if self._has_trees else new_ensemble()
        if self._has_discriminant and (classes > 2 or stop < _YOUNG or not self._has_trees):
            return ensemble, discriminant_fitting.fit(batch, origin, classes)
        return ensemble, new_discriminant()

    def _by_stored_name(self) -> State:
        optional: State = {
            "discriminant.column": self.discriminant.column,
            "discriminant.curve": self.discriminant.curve,
            "discriminant.whitening": self.discriminant.whitening,
            "discriminant.means": self.discriminant.means,
            "discriminant.counts": self.discriminant.counts,
            "origin": self._origin,
        }
        return (optional if self._has_discriminant else {}) | {
            "columns.column": self.columns.column,
            "columns.seen": self.columns.seen,
            "columns.origin": self.columns.origin,
            "columns.source": self.columns.source,
            "ensemble.column": self.ensemble.splits.column,
            "ensemble.threshold": self.ensemble.splits.threshold,
            "ensemble.codes": self.ensemble.splits.codes,
            "ensemble.children": self.ensemble.splits.children,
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
        self._origin = examples.origins(self.columns)
        self.resume()
