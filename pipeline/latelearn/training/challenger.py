"""A second model on the champion's rows and labels. It answers nobody, and is scored beside it.

It learns just as it would have if it had replaced the champion, and the champion as if it were not
there. So it has its own encoding of each row, nested in the join's payload.
"""

from copy import deepcopy
from typing import NamedTuple, Self

import msgspec
import numpy as np

from latelearn.entities.selection import Selection
from latelearn.entities.store import EntityStore, StoreHeader
from latelearn.entities.values import EntityValues
from latelearn.features.encoder import REAL_TIMES
from latelearn.formats.batches import Rows
from latelearn.jit.arrays import I64, State, prefixed
from latelearn.join.join import Join, Joined
from latelearn.join.queues.payload import Payload
from latelearn.join.state import Plan
from latelearn.join.steps import OBSERVE, Steps
from latelearn.metrics.challenge import Comparison
from latelearn.metrics.scores.paired import Answers, PairedScores
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.predicting.targets import renumber
from latelearn.training import entities, handover, stakes, waiting_rows
from latelearn.training.running_model import RunningModel

PART = "challenger"  # of the payload, and of what is stored
# Its further columns. The champion's answers are its own, and not those that `serve` gave from an
# older checkpoint, so that both models have known the same.
_NUMBER = "number"  # among the rows that are compared, from 1; otherwise 0
_THEIR_PROBABILITIES, _THEIR_ANSWER = "champion_probabilities", "champion_answer"
_ALIKE = 1.2  # the most that one class's delay may be of another's, and not matter


class Origin(msgspec.Struct, frozen=True):
    id: str  # no other challenger of the stream has it
    source: str  # the name of its file
    read_until: float | None = None  # it may know the labels of rows up to this time


class ChallengerHeader(msgspec.Struct, frozen=True):
    origin: Origin
    predictor: PredictorHeader
    entities: StoreHeader | None  # of a store of its own
    selection: Selection | None  # if it reads the champion's store


class Taken(NamedTuple):
    """A piece of a batch, which the champion has just been through."""

    rows: Rows
    joined: Joined
    plan: Plan  # as the models take it
    steps: Steps
    entity_values: list[EntityValues]  # from the champion's store, for each model that it serves
    labels: entities.KnownLabels
    decided: float  # as for `Correction.run`


class Challenger:
    def __init__(
        self, origin: Origin, model: RunningModel, champion: RunningModel, join: Join
    ) -> None:
        self.origin, self.model = origin, model
        self._champion, self._join = champion, join
        self.scores = PairedScores(champion.predictor.decisions.positive())
        self._numbers: I64 = np.zeros(0, np.int64)  # its own, for each of the champion's classes

    @classmethod
    def begun(
        cls, origin: Origin, predictor: Predictor, champion: RunningModel, join: Join
    ) -> Self:
        """It takes on the rows that wait, so that it learns slow labels as well as quick ones."""
        payload = new_payload(predictor)
        handover.copy_rows(champion.payload, payload, join.rows.size)
        model = champion.on(payload)
        model.hand_over(predictor)
        entities.serve_beside(predictor, champion.predictor, join, payload)
        join.payload.nested[PART] = payload
        join.rows.mark_changed(join.rows.live())
        return cls(origin, model, champion, join)

    @property
    def own_store(self) -> EntityStore | None:
        inputs = self.model.predictor.features.entities
        return None if inputs.position else inputs.store

    def rows_before_pause(self) -> int:
        return min(self.model.rows_before_pause(), self.scores.rows_before_merge())

    def take(self, taken: Taken) -> None:
        model, inputs = self.model, self.model.predictor.features.entities
        given = taken.entity_values if inputs.position else []
        if self.own_store:
            given = entities.run(model, taken.rows, taken.joined.plan, self._join, taken.labels)
        model.encode(taken.rows, taken.joined, given[inputs.position] if given else None)
        model.train(taken.plan, self._in_own_terms(taken.steps), taken.decided)
        self._note_arrivals(taken)
        columns = model.payload.columns
        self.scores.run(
            stakes.for_scores(taken.steps, self._join.payload),
            columns[_NUMBER][:, 0],
            Answers(columns[_THEIR_PROBABILITIES], columns[_THEIR_ANSWER], None),
            Answers(columns["probabilities"], columns["answer"], self._class_numbers()),
        )
        model.evict_if_due()

    def fit_if_due(self, expiry_class: int) -> None:
        own = int(self._class_numbers()[expiry_class]) if expiry_class >= 0 else -1
        self.model.fit_if_due(own, self._join.wait)

    def comparison(self) -> Comparison:
        champion = self._champion.predictor
        error = "mae" if champion.model.spec.objective == "median" else "rmse"
        scores = self.scores.report(
            judged_by="log_loss" if champion.has_classes else error,
            classes=len(champion.schema.classes),
            positive=champion.decisions.positive(),
            settled_before=(self._join.time or 0.0) - self._seconds_to_settle(),
        )
        return Comparison(
            id=self.origin.id,
            source=self.origin.source,
            champion=champion.model.spec.name,
            challenger=self.model.predictor.model.spec.name,
            scores=scores,
        )

    def header(self) -> ChallengerHeader:
        predictor, store = self.model.predictor, self.own_store
        inputs = predictor.features.entities
        shared = deepcopy(inputs.store.selections[1]) if inputs.store and not store else None
        return ChallengerHeader(
            self.origin, predictor.header(), store.header() if store else None, shared
        )

    def state(self) -> State:
        store = prefixed("entities", self.own_store.state() if self.own_store else {})
        return self.model.state() | store | prefixed("scores", self.scores.state())

    def _class_numbers(self) -> I64:
        champion = self._champion.predictor
        if len(self._numbers) < len(champion.schema.classes):
            self._numbers = handover.share_classes(champion, self.model.predictor)
        return self._numbers

    def _in_own_terms(self, steps: Steps) -> Steps:
        if not len(numbers := self._class_numbers()):
            return steps
        target, replaces = steps.target.copy(), steps.replaces.copy()
        renumber(target, numbers)
        renumber(replaces, numbers)
        label = np.fmax(target, -1).astype(np.int32)
        return steps._replace(label=label, target=target, replaces=replaces)

    def _note_arrivals(self, taken: Taken) -> None:
        payload, theirs, new = self.model.payload, self._champion.payload.columns, taken.joined.new
        payload.widen(_THEIR_PROBABILITIES, theirs["probabilities"].shape[1])
        payload.columns[_THEIR_PROBABILITIES][new] = theirs["probabilities"][new]
        payload.columns[_THEIR_ANSWER][new] = theirs["answer"][new]
        arrivals = taken.plan.take(taken.plan.kind & OBSERVE > 0)
        dates, until = self._join.rows.queue.dated[arrivals.row], self.origin.read_until or -np.inf
        is_read = (dates <= until) & ((dates >= REAL_TIMES) == (until >= REAL_TIMES))
        numbers = self.scores.add_rows(arrivals.time[~is_read], int(is_read.sum()))
        payload.columns[_NUMBER][arrivals.row[~is_read], 0] = numbers

    def _seconds_to_settle(self) -> float:
        """After which most rows of every class have their labels, if some have them sooner."""
        if self._join.limits.label_on_expiry is not None:  # all are scored at the same age
            return -np.inf
        correction = self._champion.correction
        medians, ninth_deciles = correction.class_delays[~np.isnan(correction.class_delays[:, 0])].T
        if len(medians) < 2:
            return np.inf
        are_alike = not correction.is_active and medians.max() <= _ALIKE * medians.min()
        return -np.inf if are_alike else float(ninth_deciles.max())


def new_payload(predictor: Predictor) -> Payload:
    payload = waiting_rows.model_payload(predictor)
    columns = payload.columns
    columns[_NUMBER] = np.zeros((0, 1), np.int64)
    columns[_THEIR_PROBABILITIES] = np.zeros((0, 0), np.float32)
    columns[_THEIR_ANSWER] = columns["answer"].copy()
    return payload
