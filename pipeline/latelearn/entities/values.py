"""What the store can say about a row: its values by name, and each as a phrase for people."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from latelearn.entities.settings import ALL, are_in_rows
from latelearn.jit.arrays import F64, I64, enlarged

# These are stored with a model. docs/features.md says what each means.
Statistic = Literal[
    "count",
    "sum",
    "mean",
    "ratio",
    "distinct",
    "label count",
    "rate",
    "mean label",
    "typical label",
    "age",
    "gap",
    "pace",
    "distance",
    "last labels",
    "streak",
    "waiting",
]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
# A value comes in three forms: as a model gets it, as it is, and what would be usual.
INPUT, PLAIN, USUAL = range(3)
_TIMES = {"age": "since its first row", "gap": "since its last row", "pace": "between recent rows"}
_UNITS = ((31_536_000, "y"), (86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))


class Value(NamedTuple):
    entity: str
    statistic: Statistic
    window: str = ALL
    subject: str = ""  # the number, class or other entity that it is about

    @property
    def name(self) -> str:
        """Without the entity: `count in 1h`, `sum of amount in 7d` or `gap`."""
        of = f" of {self.subject}" if self.subject else ""
        return self.statistic + of + ("" if self.window == ALL else f" in {self.window}")


class EntityValues(NamedTuple):
    """What one model gets for some rows."""

    values: tuple[Value, ...]
    forms: F64  # [row, value, form]; NaN where a row has none
    in_rows: bool  # times are counts of rows

    def take(self, rows: I64) -> "EntityValues":
        return self._replace(forms=self.forms[rows])

    @staticmethod
    def concat(parts: Sequence["EntityValues"]) -> "EntityValues":
        """Of one model, whose values may grow from part to part."""
        last = parts[-1]
        if len(parts) == 1:
            return last
        forms = [enlarged(part.forms, 0, len(last.values), fill=np.nan) for part in parts]
        return last._replace(forms=np.concatenate(forms))

    def phrase(self, row: int, position: int) -> str:
        """Such as `6 rows in 1h, usually 0.1`."""
        value, (_, plain, usual) = self.values[position], self.forms[row, position].tolist()
        statistic, subject, window = value.statistic, value.subject, value.window
        within = f"in the last {window} rows" if are_in_rows([window]) else f"in {window}"
        within = "in all" if window == ALL else within
        figure, usually = _figure(plain), _figure(usual)
        match statistic:
            case "count" | "label count":
                what = "row" if statistic == "count" else "label"
                text = f"{plain:,.0f} {what}{'s' * (round(plain) != 1)} {within}"
            case "distinct":
                text = f"{plain:.0f} distinct {subject} {within}"
            case "sum" | "mean":
                text = f"{statistic} of {subject} {figure} {within}"
            case "ratio":
                text = f"{subject} {figure} times its mean {within}"
            case "rate":
                text, usually = f"rate of {subject} {plain:.1%} {within}", f"{usual:.1%}"
            case "mean label" | "typical label":
                text = f"{statistic} {figure} {within}"
            case "age" | "gap" | "pace":
                text, usually = (
                    f"{self._duration(plain)} {_TIMES[statistic]}",
                    self._duration(usual),
                )
            case "distance":
                return f"{figure}, usually {usually} for this {value.entity}"
            case "last labels":
                text = f"latest labels {f'{plain:.0%} {subject}' if subject else figure}"
            case "streak":
                text = f"only labels of a rare class for {self._duration(plain)}"
            case "waiting":
                text = f"{plain:,.0f} earlier rows with no label"
        return text if math.isnan(usual) else f"{text}, usually {usually}"

    def _duration(self, time: float) -> str:
        if self.in_rows:
            return f"{time:,.0f} rows"
        length, unit = next((each for each in _UNITS if time >= each[0]), _UNITS[-1])
        return f"{time / length:.2g}{unit}" if time < 10 * length else f"{time / length:.0f}{unit}"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e15 else f"{number:.{2 + (number >= 1)}g}"
