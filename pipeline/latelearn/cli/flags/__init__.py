"""The groups of flags that commands share. None stands for a flag that was not given."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from latelearn.cli.flags.model import ModelFlags, Seeding
from latelearn.cli.flags.parsing import given, split
from latelearn.cli.flags.shape import ShapeFlags
from latelearn.cli.flags.waiting import WaitingFlags
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics
from latelearn_producers.settings import Reading, Scenario

if TYPE_CHECKING:
    from latelearn.storage.given import GivenSettings

__all__ = ["ModelFlags", "Seeding", "ShapeFlags", "WaitingFlags", "split"]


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


def given_settings(
    flags: ModelFlags,
    seed: int | None,
    base_features: Iterable[str],
    waiting: WaitingFlags,
    shape: ShapeFlags | None = None,
) -> "GivenSettings":
    from latelearn.storage.given import GivenSettings

    spec = flags.given() | given({"seed": seed, "base_features": tuple(sorted(set(base_features)))})
    return GivenSettings(
        spec=spec,
        limits=waiting.given(),
        shape=shape.given() if shape else {},
        load=flags.load,
        allow_pickle=flags.allow_pickle,
    )
