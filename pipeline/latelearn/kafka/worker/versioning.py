"""Keeps versions of one model, and changes it or its challenger when asked to.

All of it is stored by the next checkpoint's transaction, together with the state that it belongs
to. A crash before then undoes it, and the next owner finds the request still there.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial

import msgspec

from latelearn.errors import LatelearnError, StateError
from latelearn.join.merge import compile_merge
from latelearn.kafka.checkpoints.version_records import (
    ChangeRequest,
    Pending,
    Requests,
    split,
    version_keys,
)
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.transport import Entry
from latelearn.kafka.worker.trainer import Trainer
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of, parse_model
from latelearn.storage.versions import BEFORE, FIRST, Cause, Change, Outcome, Version
from latelearn.training.challenger import Origin
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up

_log = logging.getLogger(__name__)
_OUTCOMES_KEPT = 8
_warm: list[ModelSpec] = []
_Prepared = tuple[ChangeRequest, Predictor, Origin]


class Versioning:
    def __init__(
        self, number: int, trainer: Trainer, settings: WorkerSettings, part_bytes: int, now: float
    ) -> None:
        self.unsaved: list[Entry] = []  # for the next checkpoint
        self._number, self._trainer, self._part_bytes = number, trainer, part_bytes
        self._interval, self._most = settings.version_interval, settings.keep_versions
        self._preparing: tuple[Pending, Future[_Prepared] | None] | None = None
        if not trainer.history.versions:
            self._keep(FIRST, now, "start", trainer.history.loaded_from)
        last = trainer.history.versions[-1]
        first_wait = last.time + self._interval if last.number == FIRST else 0
        self._due_at = max(first_wait, self._start_of_interval(last.time) + self._interval)

    @property
    def is_preparing(self) -> bool:
        return self._preparing is not None

    def keep_if_due(self, now: float) -> None:
        """Intervals are counted from 1970, so that all models give one moment one number."""
        if now < self._due_at:
            return
        start = self._start_of_interval(now)
        self._due_at = start + self._interval
        last, report = self._trainer.history.versions[-1], self._trainer.learner.report()
        if int(start) > last.number and (report.rows, report.labels) != (last.rows, last.labels):
            self._keep(int(start), now, "interval")

    def note_resize(self, source: str, now: float) -> None:
        self._keep(max(int(now), self._trainer.history.current + 1), now, "resize", source)

    def obey(
        self, requests: Requests, given: GivenSettings, executor: Executor, now: float
    ) -> None:
        """A new model is built in a thread, since it may have to be compiled."""
        if self._preparing is None and (pending := requests.next()):
            self._preparing = pending, None
            if not (pending.request and pending.request.challenge):
                self._preparing = pending, executor.submit(_prepare, pending, given)
        if self._preparing is None or ((prepared := self._preparing[1]) and not prepared.done()):
            return
        pending, self._preparing, refusal = self._preparing[0], None, None
        try:
            if prepared:
                self._take(*_result(prepared), now)
            elif pending.request:
                self._conclude(pending.request, now)
        except LatelearnError as error:
            refusal = str(error)
            _log.error("model %d stays as it is: %s", self._number, refusal)
        history = self._trainer.history
        version = None if refusal else history.current
        outcomes = (*history.outcomes, Outcome(pending.id, version, refusal))[-_OUTCOMES_KEPT:]
        self._trainer.history = history.updated(outcomes=outcomes)
        self.unsaved += requests.remove(pending.id)

    def _take(
        self, request: ChangeRequest, predictor: Predictor, origin: Origin, now: float
    ) -> None:
        learner = self._trainer.learner
        if request.kind == "rollback" or request.kind == "replace":
            self._change(request, request.kind, partial(learner.replace, predictor), now)
        else:
            learner.challenge(predictor, origin)
            _log.info("model %d now has the challenger %s", self._number, origin.source)

    def _conclude(self, request: ChangeRequest, now: float) -> None:
        learner = self._trainer.learner
        if request.kind == "end":
            learner.end_challenge("was dropped on request")
            return
        learner.state()  # a challenger that cannot be stored fails here, while it still may
        if not learner.challenger or learner.challenger.origin.id != request.challenge:
            raise StateError(f"the challenger {learner.report().challenge.ending}")
        self._change(request, "promote", learner.promote, now)

    def _change(
        self, request: ChangeRequest, kind: Change, switch: Callable[[], None], now: float
    ) -> None:
        trainer, former = self._trainer, self._trainer.learner.predictor
        number = max(request.number, trainer.history.current + 1)
        before = self._described(number, now, BEFORE[kind])
        switch()
        self._add(*before)
        self._keep(number + 1, now, kind, request.source)
        history, spec = trainer.history, former.model.spec
        trainer.history = history.updated(
            changes=history.changes | {kind: history.changes.get(kind, 0) + 1},
            former_specs=(*(s for s in history.former_specs if s != spec), spec),
        )
        _log.info(
            "model %d now has version %d, from %s. To undo that, roll back to %d",
            *(self._number, number + 1, request.source, number),
        )

    def _keep(self, number: int, now: float, cause: Cause, source: str | None = None) -> None:
        self._add(*self._described(number, now, cause, source))

    def _described(
        self, number: int, now: float, cause: Cause, source: str | None = None
    ) -> tuple[Version, list[bytes]]:
        learner = self._trainer.learner
        parts = split(model_of(learner.predictor, learner.join.limits).to_bytes(), self._part_bytes)
        report = learner.report()
        # After a change, the recent scores are still those of the model that has gone.
        recent = {} if source else msgspec.structs.asdict(report.recent)
        version = Version(
            number=number,
            time=now,
            cause=cause,
            source=source,
            model=report.model,
            rows=report.rows,
            labels=report.labels,
            labels_seen=report.signals.labels_seen,
            scores={name: x for name, x in recent.items() if isinstance(x, float)},
            parts=len(parts),
        )
        return version, parts

    def _add(self, version: Version, parts: list[bytes]) -> None:
        versions = (*self._trainer.history.versions, version)
        self._trainer.history = self._trainer.history.updated(versions=versions[-self._most :])
        self.unsaved += zip(self._keys(version), parts, strict=True)
        self.unsaved += [(key, None) for old in versions[: -self._most] for key in self._keys(old)]

    def _keys(self, version: Version) -> list[bytes]:
        return version_keys(self._number, version.number, version.parts)

    def _start_of_interval(self, time: float) -> float:
        return time // self._interval * self._interval


def warm_up_models(learner: Learner) -> None:
    champion, *challengers = learner.specs
    _warm_up_once(champion)
    for spec in challengers:
        with suppress(Exception):  # it will fail again in the learner, which then drops it
            _warm_up_once(spec)


def _warm_up_once(spec: ModelSpec) -> None:
    if spec not in _warm:
        warm_up(spec)
        compile_merge()
        _warm.append(spec)


def _result(prepared: Future[_Prepared]) -> _Prepared:
    try:
        return prepared.result()
    except LatelearnError:
        raise
    except Exception as error:  # a user's own model can raise anything
        raise StateError(f"the new model failed: {error!r}") from error


def _prepare(pending: Pending, given: GivenSettings) -> _Prepared:
    if (request := pending.request) is None:
        raise StateError("the request is not whole: give the command again")
    model = parse_model(pending.model)
    given.check_trusted(model.header.predictor.spec)
    header = msgspec.structs.replace(model.header, predictor=given.deciding(model.header.predictor))
    predictor = model._replace(header=header).predictor(allow_pickle=given.allow_pickle)
    _warm_up_once(predictor.model.spec)
    predictor.state()  # if it cannot be stored, fail before it is taken
    read_until = header.read_until[0] if header.read_until else None
    return request, predictor, Origin(request.id, request.source, read_until)
