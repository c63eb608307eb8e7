"""A learner's challenger, if it has one. Whatever goes wrong with it only ends the challenge."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import msgspec

from latelearn.entities.selection import Selection
from latelearn.errors import LatelearnError
from latelearn.jit.arrays import State, prefixed, section
from latelearn.join.join import Join
from latelearn.join.queues.changes import Changes, take_section
from latelearn.join.queues.payload import Payload
from latelearn.metrics.challenge import ChallengeReport
from latelearn.predicting.predictor import Predictor
from latelearn.training import entities, stored_rows
from latelearn.training.challenger import PART, Challenger, ChallengerHeader, Origin, new_payload
from latelearn.training.running_model import RunningModel

_log = logging.getLogger(__name__)
_T = TypeVar("_T")
_LONGEST_REASON = 1000  # characters. It is stored in every checkpoint.


class ChallengeHeader(msgspec.Struct, frozen=True):
    challenger: ChallengerHeader | None = None
    failures: int = 0
    ending: str | None = None  # why the latest challenge ended


class _Stored(NamedTuple):
    origin: Origin
    selection: Selection | None
    predictor: Predictor
    state: State


class Challenge:
    def __init__(self, join: Join) -> None:
        self.challenger: Challenger | None = None
        self._join, self._failures = join, 0
        self._ending: str | None = None
        self._read: Origin | None = None  # of the challenger in the latest checkpoint that was read

    def attempt(self, action: Callable[[Challenger], _T]) -> _T | None:
        """None if there is no challenger, or none any more."""
        if self.challenger is not None:
            with self._guard(self.challenger.origin):
                return action(self.challenger)
        return None

    def end(self, why: str) -> None:
        if challenger := self.challenger:
            self._ending = f"{challenger.origin.source} {why}"
            _log.info("the challenger %s", self._ending)
            self._drop()

    def report(self) -> ChallengeReport:
        comparison = self.challenger.comparison() if self.challenger else None
        return ChallengeReport(comparison=comparison, failures=self._failures, ending=self._ending)

    def header(self) -> ChallengeHeader:
        own = self.challenger.header() if self.challenger else None
        return ChallengeHeader(own, self._failures, self._ending)

    def state(self) -> State:
        return prefixed(PART, self.attempt(Challenger.state) or {})

    def read(
        self,
        header: ChallengeHeader,
        state: State,
        changes: Changes,
        payload: Payload,
        allow_pickle: bool,
    ) -> _Stored | None:
        """The first half of a restore, which makes room in the `payload` for the rows to come.

        A standby cannot take up a challenger that it has lost, since it lacks the older rows.
        """
        former, self.challenger, stored = self.challenger, None, header.challenger
        is_followed = stored is not None and stored.origin == self._read
        if is_followed and former is None:
            return None
        self._failures, self._ending = header.failures, header.ending
        self._read = stored.origin if stored else None
        if stored:
            with self._guard(stored.origin):
                state = section(PART, state)
                arrays, most = section("predictor", state), self._join.limits.max_entities
                predictor = Predictor.restored(stored.predictor, arrays, allow_pickle=allow_pickle)
                predictor.features.entities.store = entities.restored(
                    former.own_store if former and is_followed else None,
                    stored.entities,
                    state,
                    take_section(f"{PART}.entities", changes),
                    most,
                )
                payload.nested[PART] = new_payload(predictor)
                return _Stored(stored.origin, stored.selection, predictor, state)
        return None

    def restore(self, stored: _Stored, champion: RunningModel, since: int | None) -> None:
        """The second half, once the join has the rows from the generation `since` on."""
        origin, selection, predictor, state = stored
        rows, payload = self._join.rows, self._join.payload.nested[PART]
        with self._guard(origin):
            stored_rows.check(rows, payload, predictor, since)
            model = RunningModel.restored(predictor, rows, payload, state)
            self.challenger = Challenger(origin, model, champion, self._join)
            self.challenger.scores.restore(section("scores", state))
            if selection:
                entities.share(predictor, champion.predictor, selection)

    @contextmanager
    def _guard(self, origin: Origin) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's own model can raise anything
            self._failures, self._ending = self._failures + 1, failure(origin, error)
            _log.error("the champion goes on alone, since the challenger %s", self._ending)
            self._drop()

    def _drop(self) -> None:
        if self.challenger:
            entities.stop_sharing(self.challenger.model.predictor)
        self._join.payload.nested.pop(PART, None)
        self.challenger = None


def failure(origin: Origin, error: Exception) -> str:
    why = str(error) if isinstance(error, LatelearnError) else repr(error)
    return f"{origin.source} failed: {why[:_LONGEST_REASON]}"
