"""`latelearn model versions`, `rollback` and `replace`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latelearn.cli import flags
from latelearn.cli.output import print_json, printable, start_logging
from latelearn.errors import StateError
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics

if TYPE_CHECKING:
    from latelearn.kafka.checkpoints.commands import Result
    from latelearn.storage.versions import Version

WAIT_SECONDS = 120.0  # a worker may have to compile a model of another kind
_SCORES = ("accuracy", "log_loss", "roc_auc", "pr_auc", "mae", "coverage")


def versions(
    *,
    json: bool = False,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """List the versions of a stream's model, with the recent scores that each had.

    Parameters
    ----------
    json
        Print one JSON object, with every score.
    """
    from latelearn.kafka.checkpoints.commands import latest_checkpoints
    from latelearn.storage.versions import label_alarm_advice

    start_logging()
    found = {n: loaded.header for n, loaded in latest_checkpoints(connection, topics).items()}
    rows = [_facts(v, number) for number, own in found.items() for v in own.history.versions]
    before_alarms = (
        own.history.before_suspect_labels(own.report.get("signals", {}).get("suspect_after"))
        for own in found.values()
    )
    sound = min((version for version in before_alarms if version is not None), default=None)
    rows.sort(key=lambda row: (row["version"], row["partition"]))
    if json:
        print_json({"versions": rows, "before_label_alarm": sound})
        return
    scores = [name for name in _SCORES if any(name in row for row in rows)]
    names = [
        "version",
        *["partition"] * (len(found) > 1),
        "time",
        "model",
        "labels",
        *scores,
        "cause",
        "source",
    ]
    table = [names, *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    if sound is not None:
        print(f"\nWarning: {label_alarm_advice(sound)}.")


def rollback(
    *,
    to: str | None = None,
    wait: float = WAIT_SECONDS,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Have a stream's workers go back to an earlier version of the model.

    Parameters
    ----------
    to
        A version, or an ISO 8601 time for the last one before it. By default, the latest change
        is undone.
    wait
        Seconds to wait for the workers. The request stands even if none has answered.
    """
    from latelearn.kafka.checkpoints.commands import roll_back

    start_logging()
    report_results(roll_back(connection, topics, to, wait))


def replace(
    file: Path,
    /,
    *,
    wait: float = WAIT_SECONDS,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Have a stream's workers take another model, of any kind.

    Parameters
    ----------
    file
        A model file, from `evaluate --save` or `model export`.
    wait
        Seconds to wait for the workers. The request stands even if none has answered.
    """
    from latelearn.kafka.checkpoints.commands import send_model
    from latelearn.storage.model_file import read_model

    start_logging()
    model, source = read_model(file), printable(file.name)
    report_results(send_model(connection, topics, "replace", model, source, wait))


def report_results(results: dict[int, "Result"], outcome: str | None = None) -> None:
    """The `outcome` of a request that makes no new version."""
    for number, (version, refusal) in results.items():
        if version and outcome:
            print(f"model {number} {outcome}")
        elif version:
            print(f"model {number} has version {version}; to undo, roll back to {version - 1}")
        elif not refusal:
            print(f"model {number} has not answered: it will change when a worker takes it")
    for number, (_, refusal) in results.items():
        if refusal:
            raise StateError(f"model {number} stays as it is: {refusal}")


def _facts(version: "Version", partition: int) -> dict[str, Any]:
    return {
        "version": version.number,
        "partition": partition,
        "time": datetime.fromtimestamp(version.time, UTC).isoformat(timespec="seconds"),
        **{name: getattr(version, name) for name in ("model", "rows", "labels", "cause", "source")},
        **version.scores,
    }


def _cell(value: object) -> str:
    return (
        f"{value:.3f}"
        if isinstance(value, float)
        else printable("" if value is None else str(value))
    )
