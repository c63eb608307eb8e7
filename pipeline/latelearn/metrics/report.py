"""Where a learner stands, as plain values."""

import msgspec

from latelearn.formats.labels import Label
from latelearn.metrics.challenge import ChallengeReport
from latelearn.metrics.delays import ClassDelay
from latelearn.metrics.scores.live_baseline import BaselineReport
from latelearn.metrics.scores.scores import Summary
from latelearn.metrics.signals.signals import SignalReport
from latelearn.models.contract import Internals


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """Counts run from when the model began, and so survive a restart or a move."""

    model: str
    rows: int  # predicted, repeats included
    labels: int  # that came and were learnt
    classes: int
    similar_classes: int  # that look like another spelling of an earlier one
    features: int  # indices in use
    features_ignored: int  # values that gave the model nothing, mostly for want of an index
    features_released: int  # indices that were let go
    rows_unfit: int  # that had an unknown feature in place of a known one
    histories_dropped: int  # of ids, words and entities, to make room for others
    entities: int = 0  # that have a history
    entity_bytes: int = 0
    positive: Label | None  # the class that thresholds and ranking scores are about
    overall: Summary
    recent: Summary
    baseline: BaselineReport | None = None  # the system in use, if rows bring its answer
    scored_share: float | None  # of the rows that were answered, repeats aside
    wait_seconds: float  # for which a row now waits for its label
    rows_repeated: int
    ids_forgotten: int  # for want of room, so that their repeats would not be known
    rows_waiting: int
    rows_expired_by_age: int
    rows_expired_by_count: int
    rows_replaced: int  # from a model file, by a new row that has their number for its id
    rows_off_clock: int  # whose time was far from their neighbours'
    rows_declined: int = 0  # flagged, and turned away
    rows_explored: int = 0  # flagged, and let through
    rows_unknown: int = 0  # whose label said that they would never have one
    labels_waiting: int  # for their row
    labels_held: int  # for their time, or for their row's window to close
    labels_deferred: int  # came ahead of their time, and were held until then
    labels_corrected: int
    labels_withdrawn: int
    labels_after_expiry: int  # came when their row had expired, and were still learnt
    labels_unusable: int  # had waited, and then found no room among the classes
    corrections_unmatched: int
    labels_early: int  # came before their row, and were learnt when it came
    labels_repeated: int
    labels_orphaned: int  # their row had expired, or never came
    label_delays: list[int]  # in each of DELAY_BUCKETS and beyond; not cumulative
    label_delay_sum: float
    label_delay_ratio: float | None  # the slowest outcome's typical delay over the quickest's
    class_delays: list[ClassDelay]
    corrects_delays: bool  # the delay depends on the label, so waiting rows are imputed
    labels_imputed: int
    internals: Internals
    signals: SignalReport
    challenge: ChallengeReport = ChallengeReport()
