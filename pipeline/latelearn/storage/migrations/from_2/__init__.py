"""Format 2 in the terms of format 3. Each function may change what it is given."""

from typing import Any

from latelearn.formats.labels import Label
from latelearn.jit.arrays import State, prefixed, section, without
from latelearn.storage.migrations.from_2 import (
    delays,
    entities,
    join,
    offsets,
    predictor,
    scores,
    signals,
)


def model(header: Any, arrays: State) -> tuple[Any, State]:
    header["predictor"], arrays = predictor.migrated(
        header["predictor"], delays.calibration(arrays)
    )
    header["entities"], store, arrays = entities.split(header["predictor"], arrays)
    arrays |= prefixed("entities", store)
    if header.get("limits"):
        header["limits"] = join.limits(header["limits"])
    if waiting := section("waiting", arrays):
        waiting = _waiting_rows(header["predictor"]["spec"], join.model_file(waiting))
        arrays = without("waiting", arrays) | prefixed("waiting", waiting)
    return header, arrays


def checkpoint(header: Any, arrays: State) -> tuple[Any, State]:
    header = offsets.header_of(header)
    learner = header["learner"]
    learner |= {"limits": join.limits(learner["limits"]), "read_until": join.read_until(arrays)}
    arrays = signals.checkpoint(scores.checkpoint(join.checkpoint(arrays)))
    own = section("predictor", arrays)
    learner["predictor"], own = predictor.migrated(learner["predictor"], delays.calibration(own))
    learner["entities"], store, own = entities.split(learner["predictor"], own)
    arrays |= prefixed("entities", store)
    return header, without("predictor", arrays) | prefixed("predictor", own)


def change(change: State, labels: list[Label], spec: Any) -> State:
    return _waiting_rows(spec, join.change(change))


def _waiting_rows(spec: Any, old: State) -> State:
    rows = scores.waiting_rows(entities.waiting_rows(delays.change(old)))
    return predictor.waiting_rows(spec, rows)
