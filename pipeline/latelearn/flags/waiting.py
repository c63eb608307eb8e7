"""The flags for how rows wait for their labels."""

from dataclasses import asdict, dataclass
from typing import Any

from latelearn.errors import SettingsError
from latelearn.flags.parsing import given, label_of_flag
from latelearn_producers.settings import parse_delay


@dataclass(frozen=True, kw_only=True)
class WaitingFlags:
    max_age: str | None = None
    """How long a row waits for its label, in the records' time (90s, 2h, 7d). By default 30d,
    and longer once labels are seen to come later."""
    max_waiting: int | None = None
    """The most rows that wait for a model. By default 2,000,000."""
    max_waiting_values: int | None = None
    """The most values that those rows hold together. By default 50,000,000."""
    settle_after: str | None = None
    """Learn a label no sooner than this after its row, where one class is known sooner."""
    correction_window: str | None = None
    """Keep every row this long after its label, for corrections. By default the latest 20,000."""
    max_classes: int | None = None
    """Labels of further classes are refused. By default 1,000."""
    max_entities: int | None = None
    """The most cards, merchants and so on that have a history. By default 5,000,000."""
    label_on_expiry: str | None = None
    """The label of a row whose own did not come in time, for streams that label only positives."""

    def given(self) -> dict[str, Any]:
        values = given(asdict(self))
        for name in values.keys() & {"max_age", "settle_after", "correction_window"}:
            values[name] = _seconds(name, values[name])
        if self.label_on_expiry:
            values["label_on_expiry"] = label_of_flag(self.label_on_expiry)
        return values


def _seconds(name: str, text: str) -> float:
    try:
        amount, unit = parse_delay(f"{text}s" if text[-1].isdigit() else text)
    except SettingsError:
        unit = "never"
    if unit != "seconds":
        flag = name.replace("_", "-")
        raise SettingsError(f"--{flag} must be a time such as 90s, 2h or 7d, not {text!r}")
    return amount
