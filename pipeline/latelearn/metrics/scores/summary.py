"""The scores, as plain values. docs/scores.md defines each."""

import msgspec

from latelearn.jit.compiled import inlined

RECENT = 1000  # scored labels


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Scores over some labels. Each is None while there are none, and in the other task.

    Rows count by their weights, except in `scored`, `unanswered` and `positives`.
    """

    scored: int = 0
    unanswered: int = 0  # of those, rows that came before the model had learnt any label

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    kappa: float | None = None
    log_loss: float | None = None
    no_change_accuracy: float | None = None
    majority_accuracy: float | None = None

    # Of the positive class.
    positives: int | None = None
    positive_share: float | None = None
    roc_auc: float | None = None
    pr_auc: float | None = None
    precision: float | None = None
    precision_low: float | None = None  # the ends of its 95% interval
    precision_high: float | None = None
    recall: float | None = None
    calibration: float | None = None  # the mean probability over the actual share
    flagged_share: float | None = None  # of the rows answered, whether labelled or not
    amount_caught: float | None = None  # of the positives that were flagged
    amount_missed: float | None = None
    amount_wrongly_flagged: float | None = None

    mae: float | None = None
    rmse: float | None = None
    sum_ratio: float | None = None  # the sum of the estimates over that of the labels
    coverage: float | None = None
    interval_width: float | None = None
    last_value_mae: float | None = None
    last_value_rmse: float | None = None
    running_mean_mae: float | None = None
    running_mean_rmse: float | None = None


REGRESSION_SCORES = Summary.__struct_fields__[Summary.__struct_fields__.index("mae") :]
CLASSIFICATION_SCORES = Summary.__struct_fields__[2 : -len(REGRESSION_SCORES)]


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


@inlined
def added(total: float, change: float) -> float:
    """For sums of weights. When the last one is taken back, rounding leaves nothing behind."""
    return total + change if total + change > -1e-9 * change else 0.0


def amount(value: float) -> str:
    """A number of any size, to about four figures."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
