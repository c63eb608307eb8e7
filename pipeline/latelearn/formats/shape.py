"""Where the parts of a row and a label are in their records. Light enough for `--help`."""

from dataclasses import dataclass, replace
from typing import Literal

TimeUnit = Literal["s", "ms", "us", "ns", "days"]  # the last as spreadsheets count them


@dataclass(frozen=True, kw_only=True)
class RecordShape:
    """Paths are names joined by dots. The defaults are latelearn's own records."""

    id_field: str = "id"
    features_field: str = "features"  # "." is the whole record
    time_field: str = "time"
    label_field: str = "label"
    label_id_field: str | None = None  # by default as for rows, and likewise the next
    label_time_field: str | None = None
    time_unit: TimeUnit = "s"
    time_format: str | None = None
    decimal: Literal["point", "comma"] | None = None  # of numbers that are written as strings
    ignore_field: tuple[str, ...] = ()
    due_field: str | None = None
    weight: str | None = None
    baseline_field: str | None = None
    label_value: str | None = None  # what every record of the labels topic means
    missing_label: tuple[str, ...] = ()  # texts that are no label

    @property
    def is_ours(self) -> bool:
        paths = replace(self, label_value=None, missing_label=(), time_format=None, decimal=None)
        return replace(paths, weight=None, baseline_field=None) == RecordShape()

    @property
    def due_path(self) -> str | None:
        return self.due_field or self._by_default("due")

    @property
    def weight_path(self) -> str | None:
        return self.weight or self._by_default("weight")

    @property
    def baseline_path(self) -> str | None:
        return self.baseline_field or self._by_default("baseline")

    @property
    def label_id_path(self) -> str:
        return self.label_id_field or self.id_field

    @property
    def label_time_path(self) -> str:
        return self.label_time_field or self.time_field

    @property
    def not_features(self) -> frozenset[str]:
        """As paths within the features. A flat record's label would give the answer away."""
        parent = "" if self.features_field == "." else f"{self.features_field}."
        own = [self.id_field, self.time_field, self.label_field, self.due_field, self.weight]
        own += [self.baseline_field, *self.ignore_field]
        inner = {path.removeprefix(parent) for path in own if path and path.startswith(parent)}
        return frozenset(inner.union(self.ignore_field))

    def _by_default(self, path: str) -> str | None:
        """In a record of another layout, `due` may well be an amount, and `weight` a parcel's."""
        return path if self.features_field == "features" else None
