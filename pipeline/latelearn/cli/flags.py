"""The groups of flags that commands share."""

from typing import Annotated

from cyclopts import Group, Parameter

from latelearn.backtesting.settings import Outputs, Running
from latelearn.flags import (
    ModelFlags,
    Seeding,
    ShapeFlags,
    StreamFlags,
    WaitingFlags,
    given_settings,
    split,
)
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn_producers.settings import Reading, Scenario

__all__ = [
    "ModelFlags",
    "Seeding",
    "ShapeFlags",
    "StreamFlags",
    "WaitingFlags",
    "given_settings",
    "split",
]


def _group(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


OutputsGroup = Annotated[Outputs, _group("Files to write")]
_MODEL = _group("Model")
ModelGroup = Annotated[ModelFlags, _MODEL]
SeedingGroup = Annotated[Seeding, _MODEL]
_SCENARIO = _group("Scenario")
ScenarioGroup = Annotated[Scenario, _SCENARIO]
RunningGroup = Annotated[Running, _SCENARIO]
ReadingGroup = Annotated[Reading, _group("Reading DATA")]
WaitingGroup = Annotated[WaitingFlags, _group("Waiting for labels")]
WorkerGroup = Annotated[WorkerSettings, _group("Running")]
ShapeGroup = Annotated[ShapeFlags, _group("Records of another shape")]
StreamGroup = Annotated[StreamFlags, _group("Reading a stream")]
TopicsGroup = Annotated[Topics, _group("Topics")]
ConnectionGroup = Annotated[Connection, _group("Kafka")]
