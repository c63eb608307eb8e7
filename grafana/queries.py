"""PromQL that stays right when a partition moves or a worker crashes.

Counters travel with a partition's checkpoint. After a crash one steps back a little, which `rate`
and `increase` would take for a restart from 0, and so show the model's whole life as one spike.
Around a move two workers have series for one partition, so each query first takes one of them.
"""

PARTITION = "stream, model, partition"
OF_STREAM = 'stream=~"$stream"'
SELECTED = 'stream=~"$stream", model=~"$model", partition=~"$partition"'


def series(metric: str) -> str:
    return f"latelearn_{metric}{{{SELECTED}}}"


def _labels(first: str, extra: str) -> str:
    return f"{first}, {extra}" if extra else first


def level(metric: str, by: str = "") -> str:
    """A gauge or a counter, once for each partition."""
    return f"max by ({_labels(PARTITION, by)}) ({series(metric)})"


def speed(counter: str, by: str = "") -> str:
    """A counter's rise per second."""
    slope = f"clamp_min(deriv({series(counter)}[$__rate_interval]), 0)"
    return f"max by ({_labels(PARTITION, by)}) ({slope})"


def rise(counter: str, by: str = "", window: str = "5m") -> str:
    """A counter's rise, for events that are too rare to have a rate."""
    lowest = f"min by ({_labels(PARTITION, by)}) (min_over_time({series(counter)}[{window}]))"
    return f"{level(counter, by)} - {lowest}"


def rise_from_nothing(counter: str, by: str) -> str:
    """Like `rise`, for series that first appear with the event that they count."""
    earlier = f"max_over_time({series(counter)}[1h] offset 5m)"
    now = level(counter, by)
    return f"{now} - (max by ({_labels(PARTITION, by)}) ({earlier}) or 0 * {now}) > 0"


def total(query: str, by: str = "") -> str:
    return f"sum by ({_labels('stream, model', by)}) ({query})"


def mean(query: str, by: str = "") -> str:
    return f"avg by ({_labels('stream, model', by)}) ({query})"


def highest(query: str, by: str = "") -> str:
    return f"max by ({_labels('stream, model', by)}) ({query})"


def pooled(score: str) -> str:
    """A score since the model began, each partition weighed by its labels."""
    scored = level("scored_total")
    return f"{total(f'{level(score)} * {scored}')} / {total(scored)}"


def quantile(share: float, histogram: str) -> str:
    counts = rise(f"{histogram}_bucket", "le", "$__rate_interval")
    return f"histogram_quantile({share}, {total(counts, 'le')})"


def changes() -> str:
    """Changes of model in the last step, which may change the label `model`."""
    counts = f"latelearn_model_changes_total{{{OF_STREAM}}}"
    earlier = f"max_over_time({counts}[1h] offset $__interval)"
    return f"max by (stream, kind) ({counts}) > max by (stream, kind) ({earlier})"


def of_processes(metric: str, combine: str = "sum", by: str = "") -> str:
    """A gauge of `serve` or `route`, over all their processes."""
    return f"{combine} by ({_labels('stream', by)}) (latelearn_{metric}{{{OF_STREAM}}})"


def rate_of_processes(counter: str, by: str = "") -> str:
    """Such a counter begins at 0 with its process, so `rate` is right for it."""
    rate = f"rate(latelearn_{counter}{{{OF_STREAM}}}[$__rate_interval])"
    return f"sum by ({_labels('stream', by)}) ({rate})"
