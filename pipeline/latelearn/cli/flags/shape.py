"""The flags for records of another shape."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from latelearn.cli.flags.parsing import given, split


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
        return given(asdict(self) | {"ignore_field": split(self.ignore_field)})
