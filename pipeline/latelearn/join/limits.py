"""How long rows wait for their labels. Light enough for `--help` to import."""

import msgspec

from latelearn.errors import SettingsError
from latelearn.formats.labels import Label

FIRST_WAIT = 30 * 86400.0  # without a `max_age`


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """The settings of one model's join. They are stored with its state, under these names."""

    # Seconds of the records' own time, as are the other times. None: the wait follows the delays.
    max_age: float | None = None
    max_waiting: int = 2_000_000  # rows; also labels that wait for their row
    max_classes: int = 1000
    label_on_expiry: Label | None = None
    # Wide rows fill memory long before `max_waiting`: this bounds their values and probabilities.
    max_waiting_values: int = 50_000_000
    kept_rows: int = 20_000  # the latest to have finished, for corrections
    max_finished_ids: int = 10_000_000  # that are remembered, to know a repeat
    settle_after: float = 0.0
    correction_window: float | None = None  # keep every finished row for this long
    max_entities: int = 5_000_000  # in the entity store

    def __post_init__(self) -> None:
        for name in ("max_age", "max_waiting", "max_classes", "max_waiting_values", "max_entities"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise SettingsError(f"--{name.replace('_', '-')} must be above 0")
