"""The groups of flags that commands share."""

from typing import Annotated

from cyclopts import Group, Parameter

from latelearn.flags import ModelFlags, Seeding, ShapeFlags, WaitingFlags, given_settings, split
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn_producers.settings import Reading, Scenario

__all__ = ["ModelFlags", "Seeding", "ShapeFlags", "WaitingFlags", "given_settings", "split"]


def _group(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


_MODEL = _group("Model")
ModelGroup = Annotated[ModelFlags, _MODEL]
SeedingGroup = Annotated[Seeding, _MODEL]
ScenarioGroup = Annotated[Scenario, _group("Scenario")]
ReadingGroup = Annotated[Reading, _group("Reading DATA")]
WaitingGroup = Annotated[WaitingFlags, _group("Waiting for labels")]
WorkerGroup = Annotated[WorkerSettings, _group("Running")]
ShapeGroup = Annotated[ShapeFlags, _group("Records of another shape")]
TopicsGroup = Annotated[Topics, _group("Topics")]
ConnectionGroup = Annotated[Connection, _group("Kafka")]
