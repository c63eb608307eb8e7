"""The list of a model's kept versions, which is stored in its checkpoint.

A version is the model as it stood at one moment. Predictions name the latest version, from which
the running model has gone on learning. The first is number 1. Later numbers are Unix seconds, so
that one number means one moment in every model of a stream, although they never talk to each other.
"""

from typing import Literal, Self, get_args

import msgspec

from latelearn.models.spec import ModelSpec

FIRST = 1
Change = Literal["rollback", "replace", "promote"]
Before = Literal["before rollback", "before replace", "before promote"]
Cause = Literal["start", "interval", "resize"] | Change | Before
BEFORE: dict[Change, Before] = dict(zip(get_args(Change), get_args(Before), strict=True))


class Version(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    time: float
    cause: Cause
    source: str | None = None  # the version or file that a change took the model from
    model: str
    rows: int
    labels: int
    labels_seen: int = 0  # by the label alarm's count
    scores: dict[str, float | None]  # the recent ones, when it was kept
    parts: int  # how many records hold it


class Outcome(msgspec.Struct, frozen=True):
    """What became of a request to change the model."""

    request: str
    version: int | None = None  # that answers afterwards
    refusal: str | None = None


class History(msgspec.Struct, frozen=True, kw_only=True):
    versions: tuple[Version, ...] = ()
    loaded_from: str | None = None  # the file of --load, or the model, that it began as
    changes: dict[str, int] = {}  # how many of each kind there have been
    outcomes: tuple[Outcome, ...] = ()  # of the latest few requests
    # Workers are restarted with the flags that they had, which may name one of these.
    former_specs: tuple[ModelSpec, ...] = ()

    @property
    def current(self) -> int:
        return self.versions[-1].number if self.versions else FIRST

    def updated(self, **fields: object) -> Self:
        return msgspec.structs.replace(self, **fields)

    def at_number(self, number: int) -> Version | None:
        """A model that learnt nothing in an interval kept no version: its last one holds."""
        return next((v for v in reversed(self.versions) if v.number <= number), None)

    def before_last_change(self) -> Version | None:
        return next((v for v in reversed(self.versions) if v.cause in BEFORE.values()), None)

    def before_suspect_labels(self, labels_seen: int | None) -> int | None:
        """The number of the last version from before them, or 0 if it is no longer kept."""
        if labels_seen is None:
            return None
        return next((v.number for v in reversed(self.versions) if v.labels_seen <= labels_seen), 0)

    def at_time(self, time: float) -> Version | None:
        return next((v for v in reversed(self.versions) if v.time <= time), None)


def label_alarm_advice(version: int) -> str:
    remedy = f"`latelearn model rollback --to {version}` undoes them"
    return "a batch of labels has contradicted the model. If they were wrong, " + (
        remedy if version else "replace the model: no version from before them is kept"
    )
