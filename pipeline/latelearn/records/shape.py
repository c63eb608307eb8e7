"""Where the parts of a row and a label are in their JSON. Light enough for `--help`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class RecordShape:
    """Paths are names joined by dots. The defaults are latelearn's own records."""

    id_field: str = "id"
    features_field: str = "features"  # "." is the whole record
    time_field: str = "time"
    label_field: str = "label"
    label_id_field: str | None = None  # by default as for rows, and likewise the next
    label_time_field: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    ignore_field: tuple[str, ...] = ()
