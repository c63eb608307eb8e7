"""Join, model and scores together: test-then-train for a stream's rows, with no I/O.

`evaluate`, the worker and the Python classes all run this.
"""

import gc
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

import msgspec
import numpy as np

from latelearn.entities.histories import Histories
from latelearn.entities.merging import absorb
from latelearn.entities.served import impose as impose_values
from latelearn.entities.store import EntityStore, StoreHeader
from latelearn.entities.values import EntityValues
from latelearn.errors import SettingsError
from latelearn.formats.batches import NO_ROWS, Answer, Labels, Predictions, Rows
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, U8, Bools, State, prefixed, section, without
from latelearn.join import transfer
from latelearn.join.join import Batch, Join, Joined
from latelearn.join.limits import Limits
from latelearn.join.queues.changes import Changes, take_section
from latelearn.join.queues.store import Store
from latelearn.join.steps import PREDICT, REPEAT
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Scores
from latelearn.models.spec import ModelSpec
from latelearn.predicting.exploring import with_fates
from latelearn.predicting.predictor import Predictor, PredictorHeader
from latelearn.predicting.targets import targets_of
from latelearn.training import (
    declines,
    entities,
    former_rows,
    handover,
    stakes,
    stored_rows,
    waiting_rows,
)
from latelearn.training.advice import Advice
from latelearn.training.challenge import Challenge, ChallengeHeader
from latelearn.training.challenger import PART, Challenger, Origin, Taken
from latelearn.training.declines import Withheld
from latelearn.training.monitor import Monitor
from latelearn.training.pieces import pieces_of
from latelearn.training.planned_steps import classes_known, predictions_first, steps_for
from latelearn.training.running_model import RunningModel
from latelearn.training.served import impose
from latelearn.training.waiting_rows import ENTITY_NOTES, GUESSES


class Applied(NamedTuple):
    predictions: Predictions
    is_repeat: Bools  # by row: it had been seen before, and its answer counts for nothing
    guesses: F64  # [row, baseline]: the latest label and the usual one when it came
    refused: I64  # the labels that would have been one class too many; they changed nothing
    entity_values: EntityValues | None  # that the rows got


class LearnerHeader(msgspec.Struct, frozen=True):
    """The part of a stored learner that is not arrays."""

    predictor: PredictorHeader
    limits: Limits
    labels: list[Label]  # that the join's values may stand for
    features_ignored: int
    labels_unusable: int = 0
    read_until: tuple[float, float] | None = None  # for a model file that is made from it
    former: str | None = None  # the digest of the predictor before the latest change
    entities: StoreHeader | None = None
    challenge: ChallengeHeader = ChallengeHeader()


class Learner:
    def __init__(self, predictor: Predictor, limits: Limits, labels: list[Label] | None = None):
        self.join = Join(limits, waiting_rows.new_payload(predictor))
        entities.serve(predictor, None, self.join, self.join.payload)
        self._champion = RunningModel(predictor, self.join.rows, self.join.payload)
        self._challenge = Challenge(self.join)
        self._know_labels(labels or [])
        self._monitor, self._advice = Monitor(predictor.model.spec), Advice(self.join)
        self._former: str | None = None

    @property
    def predictor(self) -> Predictor:
        """The one that answers."""
        return self._champion.predictor

    @property
    def entities(self) -> EntityStore | None:
        return self.predictor.features.entities.store

    @property
    def scores(self) -> Scores:
        return self._monitor.scores

    @property
    def challenger(self) -> Challenger | None:
        return self._challenge.challenger

    @property
    def specs(self) -> list[ModelSpec]:
        """Of the models that it runs."""
        models = self._champion, self.challenger and self.challenger.model
        return [each.predictor.model.spec for each in models if each]

    def apply(
        self,
        rows: Rows,
        labels: Labels,
        order: U8,
        *,
        served: Mapping[int, Answer] | None = None,
        served_values: Mapping[int, F64] | None = None,
        now: float = math.inf,
        is_idle: bool = False,
        as_chunk: bool = False,
        is_history: bool = False,
        withheld: Withheld | None = None,
    ) -> Applied:
        """Take all these rows and labels, in the order that `merge` gave.

        `served` has, by a row's place in the batch, the answer that it has had already, which is
        then the one to be scored. `served_values` has the entity store's inputs to that answer,
        which are the ones to be trained on. `now` is the wall clock. `is_idle` says that no row is
        coming. `as_chunk` follows SkipE-RNN's paper: all rows are predicted before any is learnt.
        `is_history` says that nobody acts on the answers, so that no row is declined. `withheld`
        keeps back the labels of those that are.
        """
        values = self._targets.values(labels.values)
        sizes = waiting_rows.sizes_of(rows.features)
        batch = Batch(rows, sizes, labels, values, order.view(np.uint8))
        self._champion.expect(rows.features.columns)
        self._challenge.attempt(lambda own: own.model.expect(rows.features.columns))
        self.scores.guess_at_first(self._expiry_class)
        self._fit_if_due()
        most_rows = None if as_chunk else self._rows_before_pause  # or it would see its own labels
        decides = self.predictor.model.spec.declines and not is_history
        parts, stops = [], declines.stops_for(batch, self.join) if decides else None
        for piece in pieces_of(batch, most_rows, self._targets.admit, stops):
            events = withheld.taken_from(piece.batch) if withheld else piece.batch
            joined = self.join.apply(
                events, self._further_values(), now=now, is_idle=is_idle and piece.is_last
            )
            given = piece.own(served), piece.own(served_values)
            parts.append(self._train(events.rows, joined, *given, as_chunk, decides))
            if withheld:
                withheld.note(*parts[-1][:2])
            if joined.new.stop > joined.new.start:
                self._tell_of_declines_if_due()
            if len(gone := self._champion.evict_if_due()):
                self._monitor.signals.forget(gone)
            self._fit_if_due()
        self._advice.consider(self.join)
        predictions, is_repeat, guesses, entity_values = zip(*parts, strict=True)
        return Applied(
            Predictions.concat(predictions),
            np.concatenate(is_repeat),
            np.concatenate(guesses),
            np.flatnonzero(np.isnan(values)),
            entity_values[0] and EntityValues.concat(entity_values),
        )

    def weigh(self, ids: list[str], factors: F64) -> None:
        """Multiply the weights of these rows, which wait."""
        places = stakes.places_of(self.join.rows, ids)
        stakes.multiply_weights(self.join.rows, places[places >= 0], factors[places >= 0])

    def replace(self, predictor: Predictor) -> None:
        """Go on with any other model. The waiting rows, entities and scores are kept."""
        handover.check_task(self.predictor, predictor)
        self._challenge.end("was dropped when the champion was changed")
        with self._changing_to(predictor, self.entities):
            is_former = handover.digest_of(predictor) == self._former
            self._champion.hand_over(predictor, is_former=is_former, keeps_former=True)

    def challenge(self, predictor: Predictor, origin: Origin) -> None:
        """Run this model beside the champion, in place of any that does."""
        handover.check_task(self.predictor, predictor)
        self._challenge.end(f"made way for {origin.source}")
        self._challenge.challenger = Challenger.begun(origin, predictor, self._champion, self.join)

    def end_challenge(self, why: str) -> None:
        self._challenge.end(why)

    def promote(self) -> None:
        """The challenger answers from now on. Waiting rows are scored by the answers they had."""
        assert self.challenger is not None
        model, own_store, payload = (
            self.challenger.model,
            self.challenger.own_store,
            self.join.payload,
        )
        self._challenge.end("was promoted")
        store = self.entities
        if own_store:  # a copy of it is saved whole, and so replaces the one that servers have
            store, model.predictor.features.entities.store = own_store.copy(), None
            payload.columns[ENTITY_NOTES] = model.payload.columns[ENTITY_NOTES]
        with self._changing_to(model.predictor, store) as renumbered:
            handover.renumber_answers(payload, self.join.rows.size, renumbered, model.predictor)
            handover.take_inputs(payload, model.payload, self.join.rows.size)
            self._champion = model.on(payload)

    def absorb(self, other: "Learner") -> None:
        """Take another's waiting rows, labels, ids, entities and counts, but not its scores."""
        handover.check_task(other.predictor, self.predictor)
        store = other.entities
        for each in (self, other):
            each.end_challenge("was dropped when the number of models changed")
            former_rows.forget(each.join.payload)
        other._champion.hand_over(self.predictor)
        waiting = self.join.rows_waiting + len(self.join.expired)
        other._champion.correction.disown_rows()
        transfer.absorb(self.join, other.join)
        self._champion.correction.note_new_rows()
        if self.entities and store:
            absorb(self.entities, store, self.entities.names.entities)
        self.scores.rows += self.join.rows_waiting + len(self.join.expired) - waiting
        self._know_labels(self._targets.seen() + other._targets.seen())
        self._advice, self._former = Advice(self.join), None

    def export_waiting(self, *, has_ids: bool = True, has_times: bool = True) -> State:
        """For a model file: the rows that wait, and what has been learnt of their delays."""
        state = transfer.export_waiting(self.join, has_ids=has_ids, has_times=has_times)
        correction = self._champion.correction
        delays = correction.state() if correction.is_active else {}
        return without(f"rows.{PART}", state) | prefixed("correction", delays)

    def import_waiting(self, state: State) -> None:
        """The inverse, into a new learner."""
        join, correction = self.join, self._champion.correction
        with stored_rows.fitting(self.predictor):
            transfer.import_waiting(join, state)
            stored_rows.check(join.rows, join.payload, self.predictor)
            correction.restore(section("correction", state), self.predictor)
        correction.begin_anew()
        self.predictor.calibration.begin_anew()

    def report(self) -> Report:
        similar, challenge = self._targets.similar_classes, self._challenge.report()
        return self._monitor.report(self._champion, self.join, similar, challenge)

    def header(self) -> LearnerHeader:
        return LearnerHeader(
            predictor=self.predictor.header(),
            limits=self.join.limits,
            labels=self._targets.seen(),
            features_ignored=self.predictor.features.ignored,
            labels_unusable=self._monitor.labels_unusable,
            read_until=self.join.read_until,
            former=self._former,
            entities=self.entities.header() if self.entities else None,
            challenge=self._challenge.header(),
        )

    def state(self) -> State:
        """All but what waits and the entities' histories, which `save_changes` gives.

        It comes before `header`, since a challenger may fail here.
        """
        state = self._champion.state() | self._challenge.state() | self._monitor.state()
        state |= prefixed("entities", self.entities.state() if self.entities else {})
        return state | prefixed("join", self.join.state())

    def count_by_generation(self, oldest: int, generations: int) -> I64:
        """Entries that no generation from `oldest` on holds, then those that each does."""
        stores: list[Store | Histories] = [*self.join.stores.values()]
        stores += [store.histories for store in self._entity_stores().values()]
        counts: I64 = np.sum([s.count_by_generation(oldest, generations) for s in stores], axis=0)
        return counts

    def save_changes(self, generation: int, oldest_kept: int) -> Iterator[State]:
        """Each piece is copied when it is asked for, and until then nothing may be applied."""
        stores: dict[str, Store | EntityStore] = {**self.join.stores, **self._entity_stores()}
        changes = [
            map(partial(prefixed, name), store.save_changes(generation, oldest_kept))
            for name, store in stores.items()
        ]
        return chain.from_iterable(changes)

    def export(self) -> State:
        """All that `state` lacks, as one piece. The record of what is saved is left alone."""
        changes = self.join.export()
        for name, store in self._entity_stores().items():
            changes |= prefixed(name, store.histories.records()._asdict())
        return changes

    def close(self) -> None:
        """Free its memory, whoever may still refer to it."""
        vars(self).clear()
        gc.collect()

    @classmethod
    def restored(
        cls, header: LearnerHeader, state: State, changes: Changes, *, allow_pickle: bool = False
    ) -> Self:
        arrays = section("predictor", state)
        predictor = Predictor.restored(header.predictor, arrays, allow_pickle=allow_pickle)
        learner = cls(predictor, header.limits, header.labels)
        learner._load(predictor, header, state, changes, None, allow_pickle)
        return learner

    def follow(
        self,
        header: LearnerHeader,
        state: State,
        changes: Changes,
        oldest: int,
        *,
        allow_pickle: bool = False,
    ) -> None:
        """Bring a restored learner, which has applied nothing since, up to a later checkpoint.

        `changes` are those since its own generation, and `oldest` the first that the new one needs.
        """
        arrays = section("predictor", state)
        predictor = Predictor.restored(header.predictor, arrays, allow_pickle=allow_pickle)
        self._load(predictor, header, state, changes, oldest, allow_pickle)

    def _load(
        self,
        predictor: Predictor,
        header: LearnerHeader,
        state: State,
        changes: Changes,
        oldest: int | None,
        allow_pickle: bool,
    ) -> None:
        """Without `oldest`, into a new learner."""
        join, since = self.join, None if oldest is None else min(changes, default=None)
        join.limits, most = header.limits, header.limits.max_entities
        own = take_section("entities", changes)
        store = entities.restored(self.entities, header.entities, state, own, most)
        predictor.features.entities.store = store
        payload = waiting_rows.new_payload(predictor, with_former=header.former is not None)
        former = self.challenger and self.challenger.origin
        challenger = self._challenge.read(header.challenge, state, changes, payload, allow_pickle)
        is_same = header.former == self._former and former == (challenger and challenger.origin)
        is_same &= predictor.model.context_width == self.predictor.model.context_width
        with stored_rows.fitting(predictor):
            if oldest is None:
                join.rows.payload = payload
                join.restore(section("join", state), changes)
            else:
                join.follow(section("join", state), changes, oldest, None if is_same else payload)
            stored_rows.check(join.rows, join.payload, predictor, since)
            self._champion = RunningModel.restored(predictor, join.rows, join.payload, state)
            self._monitor, self._advice = Monitor(predictor.model.spec), Advice(join)
            self._monitor.restore(state)
        if challenger:
            self._challenge.restore(challenger, self._champion, since)
        self._know_labels(header.labels)
        self._monitor.labels_unusable = header.labels_unusable
        predictor.features.ignored = header.features_ignored
        self._former = header.former

    def _know_labels(self, labels: list[Label]) -> None:
        """Those that the join's values may stand for, in the terms of the present predictor."""
        limits, predictor = self.join.limits, self.predictor
        expiry, task = limits.label_on_expiry, predictor.model.spec.task
        if expiry is not None and not predictor.has_classes:
            raise SettingsError("--label-on-expiry is for classification")
        self._targets = targets_of(task, predictor.schema.classes, limits.max_classes, labels)
        self.join.expiry_value = math.nan if expiry is None else self._targets.values([expiry])[0]
        self._expiry_class = -1
        if expiry is not None:
            found = self._targets.targets(np.array([self.join.expiry_value]), np.ones(1, np.bool_))
            self._expiry_class = int(np.fmax(found[0], -1))

    def _entity_stores(self) -> dict[str, EntityStore]:
        """By their stored names."""
        stores = {"entities": self.entities}
        stores[f"{PART}.entities"] = self.challenger.own_store if self.challenger else None
        return {name: store for name, store in stores.items() if store}

    def _further_values(self) -> int:
        """That each waiting row counts for, beside its features."""
        kinds = len(self.entities.names.entities) if self.entities else 0
        return len(self.predictor.schema.classes) + entities.VALUES_AN_ENTITY * kinds

    def _rows_before_pause(self) -> int:
        most = self._champion.rows_before_pause()
        if self.predictor.model.spec.declines:
            most = min(most, declines.PERIOD - self._champion.correction.rows % declines.PERIOD)
        return min(most, self.challenger.rows_before_pause()) if self.challenger else most

    def _rows_decided(self) -> float:
        """Of whose fates the models have heard."""
        rows = self._champion.correction.rows
        return rows - rows % declines.PERIOD if self.predictor.model.spec.declines else math.inf

    def _tell_of_declines_if_due(self) -> None:
        champion, decided, labels = self._champion, self._rows_decided(), self._targets.seen
        if decided != champion.correction.rows:
            return
        if news := declines.news_of(self.join, champion, self._expiry_class):
            joined, plan, steps = news
            by_model = entities.run(champion, NO_ROWS, joined.plan, self.join, labels)
            champion.train(plan, steps := stakes.weighted(steps, self.join.payload), decided)
            taken = Taken(NO_ROWS, joined, plan, steps, by_model, labels, decided)
            self._challenge.attempt(lambda own: own.take(taken))

    def _fit_if_due(self) -> None:
        self._champion.fit_if_due(self._expiry_class, self.join.wait)
        self._challenge.attempt(lambda own: own.fit_if_due(self._expiry_class))

    def _train(
        self,
        rows: Rows,
        joined: Joined,
        served: Mapping[int, Answer],
        served_values: Mapping[int, F64],
        as_chunk: bool,
        decides: bool,
    ) -> tuple[Predictions, Bools, F64, EntityValues | None]:
        """Answer the rows and learn the labels, as the join has planned."""
        champion, predictor, labels = self._champion, self.predictor, self._targets.seen
        declines.note_labels(self.join, joined.plan)
        by_model = entities.run(champion, rows, joined.plan, self.join, labels)
        if values := by_model[0] if by_model else None:
            impose_values(values, served_values)
        champion.encode(rows, joined, values)
        stakes.write(self.join.payload, joined.places, rows)
        plan = predictions_first(joined.plan) if as_chunk else joined.plan
        known_before = len(predictor.classes)
        steps, unusable = steps_for(plan, self._targets)
        classes = predictor.classes
        steps, decided = stakes.weighted(steps, self.join.payload), self._rows_decided()
        table, positives = champion.train(plan, steps, decided)
        self._challenge.attempt(
            lambda own: own.take(Taken(rows, joined, plan, steps, by_model, labels, decided))
        )
        known = classes_known(steps, known_before, len(classes), len(rows))
        for i, answer in served.items():
            impose(answer, table, int(joined.places[i]), classes[: known[i]])
        self._monitor.labels_unusable += unusable
        self._monitor.run(plan, steps, table, predictor.model_schema, self.join)
        answers = predictor.predictions(table, joined.places, rows.ids, known)
        is_repeat = plan.kind[plan.kind & PREDICT > 0] & REPEAT > 0
        if decides:
            spec = predictor.model.spec
            answers = with_fates(answers, positives, spec, served)
            declines.note_decisions(self.join, joined, answers, is_repeat, spec.explore)
        return (
            answers,
            is_repeat,
            champion.payload.columns[GUESSES].take(joined.places, axis=0),
            values,
        )

    @contextmanager
    def _changing_to(self, predictor: Predictor, store: EntityStore | None) -> Iterator[I64]:
        """Around the code that makes it the champion. Gives the new number of each class."""
        old, join = self.predictor, self.join
        digest = handover.digest_of(old)
        renumbered = handover.add_classes(old, predictor)
        yield renumbered
        handover.keep_declining(old, predictor)
        join.rows.mark_changed(join.rows.live())
        predictor.features.take_counts(old.features)
        self._monitor.switch(predictor, renumbered)
        entities.serve(predictor, store, join, join.payload)
        self._know_labels(self._targets.seen())
        self._former = digest
