"""How to read data, and how to play it. Light enough for `--help`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from latelearn.errors import SettingsError
from latelearn.formats.shape import TimeUnit
from latelearn.formats.values.dates import check_time_format

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"(\d{{1,12}}(?:\.\d*)?|\.\d+) ?({'|'.join(_SECONDS_IN)})")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the columns of a file mean, and where benchmarks are kept."""

    labels: Path | None = None
    """A file of labels, each with its row's id and perhaps the time when it arrived."""
    label: str | None = None
    """The label's column, by name or by number from 1. By default `label`, else the last."""
    label_value: str | None = None
    """The label that every entry among the labels means, where they have no such column."""
    id: str | None = None
    """The column of row ids. By default a row's position, from 0, or with --labels `id`."""
    time: str | None = None
    """The column of row times. By default `time`, if that holds times. '' takes none."""
    label_time: str | None = None
    """The column that says when each row's label arrived. By default `label_time`."""
    due: str | None = None
    """The column of each row's due time, before which its label is not taught. Needs --time."""
    baseline: str | None = None
    """The column of the system in use: its score for the positive class, its class or its
    estimate. It is no feature, and `evaluate` scores it beside the model."""
    weight: str | None = None
    """The column that says how much each row counts, in learning and in scores."""
    time_format: str | None = None
    """The format of times that are not ISO 8601, as for strptime: '%d/%m/%Y %H:%M'."""
    time_unit: TimeUnit | None = None
    """The unit of times that are numbers; days are a spreadsheet's. By default their size tells."""
    missing_label: str | None = None
    """Labels that mean there is none, with commas between. '' leaves only an empty cell."""
    ignore: tuple[str, ...] = ()
    """Columns that are not features."""
    header: bool | None = None
    """Whether a text table starts with column names. By default its first rows decide."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark of numbers that are text. By default the first rows decide."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as cp1252 or utf-16."""
    data_dir: Path | None = None
    """Read benchmarks from this folder, and download nothing."""

    def __post_init__(self) -> None:
        check_time_format(self.time_format)


class Delay(NamedTuple):
    amount: float
    unit: Literal["rows", "seconds", "never"]


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """When labels arrive, and which features are there."""

    delay: str = "0"
    """How late labels are: in rows (50), in time (500ms, 30s, 5m, 2h, 7d), or never."""
    initial_labels: int = 0
    """The first rows whose labels follow at once, unscored."""
    availability: float = 1.0
    """The chance that a row has each feature that is not base."""
    obsolete_after: int | None = None
    """Features that are not base vanish after this row, counted from 1."""
    sudden_at: int | None = None
    """Features that are not base first appear at this row, counted from 1."""
    shuffle: bool = False
    """Put the rows in random order. This holds them all in memory."""
    limit: int | None = None
    """Stop after this many rows."""
    rate: float | None = None
    """Rows a second. By default as fast as possible."""

    def __post_init__(self) -> None:
        parse_delay(self.delay)
        least = {"initial_labels": 0, "obsolete_after": 0, "sudden_at": 1, "limit": 1}
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and value < bound:
                raise SettingsError(f"--{name.replace('_', '-')} must be at least {bound}")
        if not 0 <= self.availability <= 1:
            raise SettingsError("--availability must be from 0 to 1")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise SettingsError("--rate must be a number above 0")


def parse_delay(delay: str) -> Delay:
    text = str(delay).strip().lower()
    if text == "never":
        return Delay(math.inf, "never")
    if re.fullmatch(r"\d{1,15}", text):
        return Delay(int(text), "rows")
    if duration := _DURATION.fullmatch(text):
        return Delay(float(duration[1]) * _SECONDS_IN[duration[2]], "seconds")
    raise SettingsError(
        f"--delay must be a number of rows (50), a time (500ms, 30s, 5m, 2h, 7d) or never, "
        f"not {delay!r}"
    )
