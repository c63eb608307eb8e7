"""The rows for `serve` and `route`. Their series belong to a stream, and not to a partition."""

from functools import partial

from grafana.panels import curves
from grafana.queries import highest, level, of_processes, rate_of_processes

_curves = partial(curves, owner="{{stream}}")
_SECONDS = rate_of_processes("serve_request_seconds_bucket", "le")

_SERVING = [
    _curves(
        "Requests",
        "To /predict, a second, by status.",
        "reqps",
        {"{{code}}": rate_of_processes("serve_requests_total", "code")},
    ),
    _curves(
        "Time to answer",
        "From a request's headers to its answer.",
        "s",
        {
            "median": f"histogram_quantile(0.5, {_SECONDS})",
            "p99": f"histogram_quantile(0.99, {_SECONDS})",
        },
    ),
    _curves(
        "Rows served",
        "A second. The label of a row that was lost will not be learnt.",
        "cps",
        {
            "answered": rate_of_processes("serve_rows_total"),
            "recorded": rate_of_processes("serve_recorded_rows_total"),
            "lost": rate_of_processes("serve_unrecorded_rows_total"),
        },
    ),
    _curves(
        "Rows queued",
        "On their way to Kafka. The queue grows while Kafka is away.",
        "short",
        {"": of_processes("serve_queued_rows")},
    ),
    curves(
        "Age of the served model",
        "Since its checkpoint was written. It grows harmlessly while a stream is idle.",
        "s",
        {"": highest(level("serve_model_age_seconds"))},
    ),
    curves(
        "Version",
        "The one that predictions name. serve follows the workers.",
        "none",
        {
            "workers": highest(level("model_version")),
            "serve": highest(level("serve_model_version")),
        },
    ),
]

_ROUTING = [
    _curves(
        "Records routed",
        "Copied to the stream's own topics, a second.",
        "cps",
        {"{{kind}}": rate_of_processes("route_records_total", "kind")},
    ),
    _curves(
        "Routing lag",
        "Records of the sources that are not yet copied.",
        "short",
        {"{{input}}": of_processes("route_lag", "max", "input")},
    ),
    _curves(
        "Routing restarts",
        "Failures since the process began. After each it goes on from what it had committed.",
        "short",
        {"": of_processes("route_restarts_total")},
    ),
]

ROWS = {"Serving": [_SERVING[:3], _SERVING[3:]], "Routing": [_ROUTING]}
