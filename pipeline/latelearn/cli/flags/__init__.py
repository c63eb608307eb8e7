"""The groups of flags that commands share. None stands for a flag that was not given."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from latelearn.cli.flags.model import ModelFlags, Seeding
from latelearn.cli.flags.parsing import given, split
from latelearn.cli.flags.shape import ShapeFlags
from latelearn.cli.flags.waiting import WaitingFlags
from latelearn.core.errors import SettingsError
from latelearn.core.labels import Label
from latelearn.kafka.connection import Connection
from latelearn.kafka.operation import Operation
from latelearn.kafka.stream import Topics
from latelearn_producers.settings import Reading, Scenario, parse_delay

if TYPE_CHECKING:
    from latelearn.state.choices import Choices

__all__ = ["ModelFlags", "Seeding", "ShapeFlags", "WaitingFlags", "split"]


def _group(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


_MODEL = _group("Model")
ModelGroup = Annotated[ModelFlags, _MODEL]
SeedingGroup = Annotated[Seeding, _MODEL]
ScenarioGroup = Annotated[Scenario, _group("Scenario")]
ReadingGroup = Annotated[Reading, _group("Reading DATA")]
WaitingGroup = Annotated[WaitingFlags, _group("Waiting for labels")]
OperationGroup = Annotated[Operation, _group("Running")]
ShapeGroup = Annotated[ShapeFlags, _group("Records of another shape")]
TopicsGroup = Annotated[Topics, _group("Topics")]
ConnectionGroup = Annotated[Connection, _group("Kafka")]


def choices_of(
    flags: ModelFlags,
    seed: int | None,
    base_features: Iterable[str],
    waiting: WaitingFlags,
    shape: ShapeFlags | None = None,
) -> "Choices":
    from latelearn.state.choices import Choices

    spec = {
        "name": flags.model,
        "seed": seed,
        "backend": flags.backend,
        "base_features": tuple(sorted(set(base_features))),
        "balanced": flags.balanced,
        "options": dict(map(_option, flags.option)) | given({"members": split(flags.members)}),
    }
    limits = asdict(waiting) | {
        "max_age": waiting.max_age and _seconds(waiting.max_age),
        "label_on_expiry": waiting.label_on_expiry and _label(waiting.label_on_expiry),
    }
    return Choices(
        spec=given(spec),
        limits=given(limits),
        shape=shape.given() if shape else {},
        load=flags.load,
        allow_pickle=flags.allow_pickle,
    )


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--option must be NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value.strip()


def _seconds(text: str) -> float:
    try:
        amount, unit = parse_delay(f"{text}s" if text[-1].isdigit() else text)
    except SettingsError:
        unit = "never"
    if unit != "seconds":
        raise SettingsError(f"--max-age must be a time such as 90s, 2h or 7d, not {text!r}")
    return amount


def _label(text: str) -> Label:
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
