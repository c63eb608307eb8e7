"""The groups of flags that commands share. None stands for a flag that was not given."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from latelearn.cluster.settings import Connection, Topics
from latelearn.errors import SettingsError
from latelearn.models.spec import Backend, Label
from latelearn.streaming.settings import Operation
from latelearn_producers.settings import Reading, Scenario, parse_delay

if TYPE_CHECKING:
    from latelearn.storage.choices import Choices

_MOST_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class Seeding:
    """What a model and a scenario have in common."""

    seed: int | None = None
    """Seeds the model and the scenario. By default 0."""
    base_features: tuple[str, ...] = ()
    """Features that are always there: names with commas between, or a number of first columns."""

    def __post_init__(self) -> None:
        if not 0 <= (self.seed or 0) <= _MOST_SEED:
            raise SettingsError(f"--seed must be from 0 to {_MOST_SEED}")


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    model: str | None = None
    """skipe-rnn (the default), aux-net, odl, panel, or package.module:factory for your own."""
    backend: Backend | None = None
    """Compiled kernels (the default), or the model's readable torch twin."""
    balanced: bool | None = None
    """Correct the probabilities for rare classes."""
    members: tuple[str, ...] = ()
    """The panel's members, with commas between."""
    option: tuple[str, ...] = ()
    """One of the model's own settings, as NAME=VALUE. May be repeated."""
    load: Path | None = None
    """Start from this model file. A worker's checkpoint comes before it."""
    allow_pickle: bool = False
    """Store and load a River model by pickle, which runs code: only for state that you trust."""


@dataclass(frozen=True, kw_only=True)
class WaitingFlags:
    max_age: str | None = None
    """How long a row waits for its label, in the records' time (90s, 2h, 7d). By default 30d."""
    max_waiting: int | None = None
    """The most rows that wait in a partition. By default 2,000,000."""
    max_classes: int | None = None
    """Labels of further classes are refused. By default 1,000."""
    label_on_expiry: str | None = None
    """The label of a row whose own did not come in time, for streams that label only positives."""


@dataclass(frozen=True, kw_only=True)
class ShapeFlags:
    id_field: str | None = None
    """The path of the id, as in order.id. By default id, else the record's key."""
    features_field: str | None = None
    """The path of the features, or . for a flat record. By default features."""
    label_field: str | None = None
    """The path of the label. By default label."""
    time_field: str | None = None
    """The path of the time, a number or ISO 8601. By default time, else the record's timestamp."""
    label_id_field: str | None = None
    """The path of the id in labels, if it differs."""
    label_time_field: str | None = None
    """The path of the time in labels, if it differs."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of a time that is a number. By default s."""
    ignore_field: tuple[str, ...] = ()
    """Paths that are not features, with commas between."""

    def given(self) -> dict[str, Any]:
        return _given(asdict(self) | {"ignore_field": split(self.ignore_field)})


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


def split(texts: Iterable[str]) -> tuple[str, ...]:
    """The items of a flag that may be repeated, or hold a list with commas."""
    return tuple(item.strip() for text in texts for item in text.split(",") if item.strip())


def choices_of(
    flags: ModelFlags,
    seed: int | None,
    base_features: Iterable[str],
    waiting: WaitingFlags,
    shape: ShapeFlags | None = None,
) -> "Choices":
    from latelearn.storage.choices import Choices

    spec = {
        "name": flags.model,
        "seed": seed,
        "backend": flags.backend,
        "base_features": tuple(sorted(set(base_features))),
        "balanced": flags.balanced,
        "options": dict(map(_option, flags.option)) | _given({"members": split(flags.members)}),
    }
    limits = asdict(waiting) | {
        "max_age": waiting.max_age and _seconds(waiting.max_age),
        "label_on_expiry": waiting.label_on_expiry and _label(waiting.label_on_expiry),
    }
    return Choices(
        spec=_given(spec),
        limits=_given(limits),
        shape=shape.given() if shape else {},
        load=flags.load,
        allow_pickle=flags.allow_pickle,
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", (), {})}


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
