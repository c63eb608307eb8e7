"""Where a learner stands, as plain values."""

import msgspec

from latelearn.models.contract import Internals
from latelearn.scoring.scores import Summary
from latelearn.scoring.signals.signals import SignalReport


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """Counts run from when the model began, and so survive a restart or a move."""

    model: str
    rows: int  # predicted
    labels: int  # learnt
    classes: int
    features: int  # slots in use
    features_ignored: int  # values whose name came after the model's last slot was taken
    overall: Summary
    recent: Summary
    rows_waiting: int
    rows_expired_by_age: int
    rows_expired_by_count: int
    rows_replaced: int  # by a later row with the same id
    labels_waiting: int  # for their row
    labels_early: int  # came before their row, and were learnt when it came
    labels_repeated: int
    labels_orphaned: int  # their row had expired, or never came
    label_delays: list[int]  # in each of scores.DELAY_BUCKETS and beyond; not cumulative
    label_delay_sum: float
    internals: Internals
    signals: SignalReport
