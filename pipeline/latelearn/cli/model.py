"""`latelearn model inspect` and `latelearn model export`. Neither disturbs a running worker."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from latelearn.cli import flags
from latelearn.cli.output import print_fields, print_json, printable, start_logging
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics

if TYPE_CHECKING:
    from latelearn.storage.model_file import ModelFile

_MOST_SHOWN = 20  # features or classes; --json lists them all
_SCORES = {
    "classification": ("accuracy", "balanced_accuracy"),
    "regression": ("mae", "rmse", "coverage"),
}


def inspect(
    file: Path | None = None,
    /,
    *,
    partition: int = 0,
    json: bool = False,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Describe a model file, or a stream's latest checkpoint.

    Parameters
    ----------
    file
        A model file. Without it, the checkpoint is read.
    partition
        With several models, take the one that reads this partition.
    json
        Print everything as one JSON object.
    """
    from latelearn.kafka.checkpoints.reader import latest_checkpoint
    from latelearn.storage.model_file import read_model

    start_logging()
    if file:
        facts = _facts_of(read_model(file))
    else:
        loaded = latest_checkpoint(connection, topics, partition)
        header = loaded.header
        report = header.report
        facts = _facts_of(loaded.model()) | _sizes(report["internals"])
        facts |= {name: report[name] for name in ("rows", "labels", "rows_waiting")}
        scores = _SCORES[header.learner.predictor.spec.task]
        facts |= {name: report["overall"][name] for name in ("scored", *scores)}
        if beside := report.get("baseline"):
            facts["baseline"] = beside["overall"]["baseline"] | {"scored": beside["scored"]}
            facts["beside_baseline"] = beside["overall"]["model"]
        facts |= {
            "generation": header.generation,
            "written": datetime.fromtimestamp(header.time, UTC).isoformat(timespec="seconds"),
            "models": header.models,
            "offsets": {topic: sum(own) for topic, own in header.offsets.items()},
            "partition_offsets": header.offsets,
            "dead_letters": sum(header.dead_letters.values()),
            "limits": msgspec.to_builtins(header.learner.limits),
            "fields": msgspec.to_builtins(header.shape),
        }
    if json:
        print_json(facts)
    else:
        print_fields({name.replace("_", " "): _brief(value) for name, value in facts.items()})


def export(
    file: Path,
    /,
    *,
    partition: int = 0,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Write the model in a stream's latest checkpoint to a file, for --load.

    Parameters
    ----------
    file
        The model file to write.
    partition
        With several models, take the one that reads this partition.
    """
    from latelearn.kafka.checkpoints.reader import latest_checkpoint
    from latelearn.storage.model_file import write_model

    start_logging()
    loaded = latest_checkpoint(connection, topics, partition, with_entities=True)
    write_model(loaded.model(with_entities=True), file)
    print(printable(f"wrote {file}, which has learnt {loaded.header.report['labels']:,} labels"))


def _facts_of(stored: "ModelFile") -> dict[str, Any]:
    from latelearn.features.readings import readings
    from latelearn.features.roles import FREE

    header = stored.header.predictor
    spec = msgspec.structs.asdict(header.spec)
    features = list(dict.fromkeys(column.name for column in header.columns if column != FREE))
    facts = {"model": spec.pop("name"), **spec, "classes": header.classes, "features": features}
    facts["read_as"] = readings(header.spec, header.columns)
    if ":" not in header.spec.name:  # looking must not run a user's code
        predictor = stored.predictor()
        facts |= _sizes(msgspec.to_builtins(predictor.model.internals(predictor.schema)))
        facts["importance"] = {n: float(f"{x:.3g}") for n, x in predictor.importance().items()}
    return facts


def _sizes(internals: dict[str, Any]) -> dict[str, Any]:
    return {name: internals[name] for name in ("hidden_units", "parameters")}


def _brief(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    if not isinstance(value, list | tuple):
        return str(value)
    more = f" and {len(value) - _MOST_SHOWN:,} more" if len(value) > _MOST_SHOWN else ""
    return ", ".join(map(str, value[:_MOST_SHOWN])) + more or "none"
