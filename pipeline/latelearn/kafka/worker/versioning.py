"""Keeps versions of one model, and changes it when asked to.

All of it is stored by the next checkpoint's transaction, together with the state that it belongs
to. A crash before then undoes it, and the next owner finds the request still there.
"""

import logging
from concurrent.futures import Executor, Future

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
from latelearn.storage.model_file import check_trusted, model_of, parse_model
from latelearn.storage.versions import FIRST, Cause, Outcome, Version
from latelearn.training.warm_up import warm_up

_log = logging.getLogger(__name__)
_OUTCOMES_KEPT = 8
_warm: list[ModelSpec] = []


class Versioning:
    def __init__(
        self, number: int, trainer: Trainer, settings: WorkerSettings, part_bytes: int, now: float
    ) -> None:
        self.unsaved: list[Entry] = []  # for the next checkpoint
        self._number, self._trainer, self._part_bytes = number, trainer, part_bytes
        self._interval, self._most = settings.version_interval, settings.keep_versions
        self._preparing: tuple[Pending, Future[Predictor]] | None = None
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
        """The new model is built in a thread, since it may have to be compiled."""
        if self._preparing is None and (pending := requests.next()):
            self._preparing = pending, executor.submit(_prepare, pending, given)
        if self._preparing is None or not self._preparing[1].done():
            return
        (pending, prepared), self._preparing = self._preparing, None
        refusal = None
        try:
            predictor = prepared.result()
            if pending.request:
                self._change(pending.request, predictor, now)
        except LatelearnError as error:
            refusal = str(error)
            _log.error("model %d stays as it is: %s", self._number, refusal)
        history = self._trainer.history
        version = None if refusal else history.current
        outcomes = (*history.outcomes, Outcome(pending.id, version, refusal))[-_OUTCOMES_KEPT:]
        self._trainer.history = history.updated(outcomes=outcomes)
        self.unsaved += requests.remove(pending.id)

    def _change(self, request: ChangeRequest, predictor: Predictor, now: float) -> None:
        trainer, kind = self._trainer, request.kind
        number, former = (
            max(request.number, trainer.history.current + 1),
            trainer.learner.predictor,
        )
        before = self._described(
            number, now, "before rollback" if kind == "rollback" else "before replace"
        )
        trainer.learner.replace(predictor)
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


def warm_up_once(spec: ModelSpec) -> None:
    if spec not in _warm:
        warm_up(spec)
        compile_merge()
        _warm.append(spec)


def _prepare(pending: Pending, given: GivenSettings) -> Predictor:
    if pending.request is None:
        raise StateError("the request is not whole: give the command again")
    model = parse_model(pending.model)
    check_trusted(model.header.predictor.spec, given.spec.get("name"))
    header = msgspec.structs.replace(model.header, predictor=given.deciding(model.header.predictor))
    predictor = model._replace(header=header).predictor(allow_pickle=given.allow_pickle)
    warm_up_once(predictor.model.spec)
    predictor.state()  # if it cannot be stored, fail before it is taken
    return predictor
