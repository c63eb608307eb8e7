"""How long rows wait for their labels. Light enough for `--help` to import."""

import msgspec

from latelearn.errors import SettingsError
from latelearn.formats.labels import Label


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """The settings of one partition's join. They are stored with its state, under these names."""

    max_age: float = 30 * 86400.0  # seconds of the records' own time, as are the other times
    max_waiting: int = 2_000_000  # rows; also labels that wait for their row
    max_classes: int = 1000
    label_on_expiry: Label | None = None
    # Wide rows fill memory long before `max_waiting`: this bounds their values and probabilities.
    max_waiting_values: int = 50_000_000
    # The latest finished rows are remembered, to correct them and to know a repeated label.
    remembered_ids: int = 20_000
    settle_after: float = 0.0
    correction_window: float | None = None  # remember every finished row for this long

    def __post_init__(self) -> None:
        for name in ("max_age", "max_waiting", "max_classes", "max_waiting_values"):
            if not getattr(self, name) > 0:
                raise SettingsError(f"--{name.replace('_', '-')} must be above 0")
