"""When members are refitted on the examples, and when their new models take over.

A fit runs in a thread of its own. Its models take over after a set number of rows, and not when
they happen to be ready, so results do not depend on the thread's speed. Only rows that come faster
than that allows for have to wait. The stored state says which examples are being fitted, and a
restored model fits them again.
"""

from abc import ABC, abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NamedTuple

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I64, State, by_name, check_range, prefixed
from latelearn.jit.compiled import kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, OBSERVE, PREDICT, Steps
from latelearn.models.panel.part import (
    ROWS,
    Assembly,
    Member,
    Part,
    Step,
)
from latelearn.models.panel.shared import examples
from latelearn.models.panel.shared.examples import ADDED, SPARE_ROWS, Batch, Examples, Ring

# A plan: the counts of examples and of rows at which something falls due, and the fit under way.
_DUE_EXAMPLES, _DUE_ROWS, _NEXT_FIT, _FIRST, _STOP, _CLASSES = range(6)
_NEVER = 2**62
_FEWEST_APART = 100  # examples
_LEAST_LAG = 50  # rows
# A fit may take this share of the rows so far. Below that weight, it may take longer in proportion.
_STALE, _WEIGHTY = 1 / 16, 0.25
# The examples grow by a share between fits: the first while the fitted models have all the weight,
# and at most the second. Beyond `_MATURE` examples, fits come no further apart.
_GROWTH = (0.13, 1.0)
_SLOWING = 1.15  # from one fit to the next, at most: trees with no weight may only be stale
_MATURE = 5 * examples.MOST_ROWS


class Schedule(NamedTuple):
    plan: I64
    growth: F64  # [1]


class Refitted(Member, ABC):
    """A member whose model is fitted now and then on the examples."""

    reads_tokens = is_refitted = True

    def __init__(self, panel: Assembly, name: str) -> None:
        self.refits = panel.need(Refits)
        self.refits.members.append(self)
        self.examples = self.refits.examples
        super().__init__(panel, name)

    @abstractmethod
    def fit(self, batch: Batch, classes: int, examples: int) -> Any:
        """In another thread. `classes` is 0 for numbers, and `examples` counts all so far."""

    @abstractmethod
    def take_over(self, fitted: Any, since: Batch) -> None:
        """Use what `fit` gave, and train it on the examples that came meanwhile."""

    def rehearse(self) -> None:
        """Fit, and take over, on made-up examples."""
        values = np.arange(_FEWEST_APART, dtype=np.float32)[:, None] % 2
        about = np.hstack((values, np.ones((_FEWEST_APART, 2), np.float32)))
        batch = Batch(values, about, np.zeros(1, np.bool_), np.zeros(1))
        self.take_over(self.fit(batch, 0 if self.panel.is_regression else 2, 0), batch)


class Refits(Part):
    learnt: Schedule

    def build(self) -> None:
        self.examples, self.members = self.panel.need(Examples), list[Refitted]()
        plan = np.array([_FEWEST_APART, _NEVER, _FEWEST_APART, 0, 0, 0])
        self.learnt = Schedule(plan, np.array(_GROWTH[:1]))
        self._layout = self.examples.layout()  # of the fit under way
        self._running: Future[list[Any]] | None = None

    def calls(self) -> dict[int, Call]:
        call = _is_due, self.learnt, self.examples.ring
        return {OBSERVE: (*call, 1), LEARN: (*call, 0)}

    def begin(self, steps: Steps, table: Table, schema: Schema) -> bool:
        if self._running is None and self._is_fitting and (steps.kind != PREDICT).any():
            self._resume()
        return False

    def attend(self) -> bool:
        plan, added = self.learnt.plan, int(self.examples.ring.totals[ADDED])
        if added < plan[_DUE_EXAMPLES] and self.panel.counts[ROWS] < plan[_DUE_ROWS]:
            return False
        if has_finished := self._is_fitting:
            models, self._running = self._resume().result(), None
            since = self.examples.batch(int(plan[_STOP]), added, self._layout)
            since = examples.without_corrected(since)
            for member, fitted in zip(self.members, models, strict=True):
                member.take_over(fitted, since)
            plan[_DUE_EXAMPLES], plan[_DUE_ROWS] = plan[_NEXT_FIT], _NEVER
            self.examples.first_needed = None
        if added >= plan[_NEXT_FIT]:
            self._plan_fit()
            self._resume()
        return has_finished

    def stored(self) -> State:
        return by_name(self.learnt) | prefixed("layout", by_name(self._layout))

    def restore(self, state: State, schema: Schema) -> None:
        self._layout = self._layout._replace(is_code=np.zeros(len(state["layout.is_code"]), bool))
        super().restore(state, schema)
        self.examples.first_needed = int(self.learnt.plan[_FIRST]) if self._is_fitting else None

    def check(self) -> None:
        (plan, growth), (_, added, width) = self.learnt, self.examples.ring.totals.tolist()
        check_range("growth", growth, 2 * _GROWTH[1])
        if self._is_fitting:
            first, stop, classes = plan[_FIRST:].tolist()
            check_range("plan", (first, stop), added + 1, max(0, added - examples.RING))
            check_range("plan", plan[_DUE_EXAMPLES], first + examples.RING + 1, first)
            least = int(not self.panel.is_regression)
            check_range("plan", classes, least * self.panel.classes + 1, least)
            check_range("layout", len(self._layout.is_code), width + 1)
            examples.check_batch(self.examples.batch(first, stop, self._layout), classes)

    @property
    def _is_fitting(self) -> bool:
        return bool(self.learnt.plan[_DUE_ROWS] != _NEVER)

    def _plan_fit(self) -> None:
        self.examples.free_columns()
        oldest, added, _ = self.examples.ring.totals.tolist()
        rows, classes = self.panel.counts.tolist()
        plan, growth = self.learnt
        weight = sum(member.combiner.standing(member).weight for member in self.members)
        growth[0] = min(_GROWTH[0] / max(weight, 1e-3), _SLOWING * growth[0], _GROWTH[1])
        apart = max(_FEWEST_APART, int(growth[0] * min(added, _MATURE)))
        stale = added * _STALE * max(1.0, _WEIGHTY / max(weight, 1e-3))
        lag = min(_LEAST_LAG + min(apart // 2, int(stale)), SPARE_ROWS)
        classes = 0 if self.panel.is_regression else classes
        plan[:] = added + SPARE_ROWS, rows + lag, added + apart, oldest, added, classes
        self._layout = self.examples.layout()
        self.examples.first_needed = oldest

    def _resume(self) -> Future[list[Any]]:
        """The fit that the plan calls for. It is started if it is not running."""
        if self._running is None:
            first, stop, classes = self.learnt.plan[_FIRST:].tolist()
            batch = self.examples.batch(first, stop, self._layout)
            thread = ThreadPoolExecutor(1, "latelearn-trees")
            self._running = thread.submit(copy_context().run, self._fit, batch, classes, stop)
            thread.shutdown(wait=False)
        return self._running

    def _fit(self, batch: Batch, classes: int, stop: int) -> list[Any]:
        batch = examples.without_corrected(batch)
        return [member.fit(batch, classes, stop) for member in self.members]


@kernel
def _is_due(step: Step, own: Schedule, ring: Ring, new_rows: int) -> bool:
    plan = own.plan
    return bool(
        ring.totals[ADDED] >= plan[_DUE_EXAMPLES] or step.rows + new_rows >= plan[_DUE_ROWS]
    )
