"""The flags for records of another shape, and for reading a stream without a worker."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from latelearn.flags.parsing import given, split
from latelearn.formats.shape import TimeUnit
from latelearn.formats.values.dates import check_time_format


@dataclass(frozen=True, kw_only=True)
class FieldFlags:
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
    ignore_field: tuple[str, ...] = ()
    """Paths that are not features, with commas between."""
    due_field: str | None = None
    """The path of a row's due time, before which its label is not taught. By default due."""
    baseline_field: str | None = None
    """The path of the answer of the system in use: its score for the positive class, its class or
    its estimate. It is no feature, and is scored beside the model. By default baseline."""


@dataclass(frozen=True, kw_only=True)
class ShapeFlags(FieldFlags):
    """With those that `evaluate` has among its flags for files."""

    weight: str | None = None
    """The path of how much a row counts, in learning and in scores. By default weight."""
    time_unit: TimeUnit | None = None
    """The unit of a time that is a number. By default s, or a smaller one if its size says so."""
    time_format: str | None = None
    """The format of a time that is not ISO 8601, as for strptime: '%d/%m/%Y %H:%M'."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark of numbers that are strings. It settles what 1.809 and 1,809 mean."""
    label_value: str | None = None
    """The label that every record on the labels topic means, for a topic with no label field."""
    missing_label: tuple[str, ...] = ()
    """Labels that mean there is none, such as NA, with commas between."""

    def given(self) -> dict[str, Any]:
        check_time_format(self.time_format)
        lists = {"ignore_field": self.ignore_field, "missing_label": self.missing_label}
        return given(asdict(self) | {name: split(texts) for name, texts in lists.items()})


@dataclass(frozen=True, kw_only=True)
class StreamFlags(FieldFlags):
    stream: str | None = None
    """Read this stream's topics, to their present end, in place of DATA."""
    features_topic: str | None = None
    """In place of STREAM.features."""
    labels_topic: str | None = None
    """In place of STREAM.labels."""

    @property
    def is_named(self) -> bool:
        return bool(self.stream or (self.features_topic and self.labels_topic))
