"""`latelearn replay`."""

from dataclasses import asdict
from typing import Literal

from latelearn.cli import flags
from latelearn.cli.interrupts import stop_on_signal
from latelearn.cli.output import print_json, start_logging
from latelearn.errors import SettingsError
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn_producers.settings import Reading, Scenario


def replay(
    data: str,
    /,
    *,
    partitions: int = 1,
    loop: bool = False,
    task: Literal["classification", "regression"] = "classification",
    format: Literal["json", "avro"] = "json",
    json: bool = False,
    seeding: flags.SeedingGroup = flags.Seeding(),
    scenario: flags.ScenarioGroup = Scenario(),
    reading: flags.ReadingGroup = Reading(),
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Send a data set's rows to the features topic and, later, their labels to the labels topic.

    Parameters
    ----------
    data
        A file, a benchmark's name, or synthetic-sea, synthetic-hyperplane or synthetic-payments.
    partitions
        How many partitions the topics get, if they do not exist yet.
    loop
        Start again at the end, with new ids and times, until interrupted or --limit.
    task
        Whether the labels are classes or numbers.
    format
        The format of the records. avro needs --schema-registry-url.
    json
        Print the counts as one JSON object.
    """
    from rich.console import Console

    from latelearn.backtesting.playing import Playing
    from latelearn.formats.registry import open_registry
    from latelearn_producers import replay as producer

    start_logging()
    registry = open_registry(connection.registry_config()) if format == "avro" else None
    if format == "avro" and not registry:
        raise SettingsError("--format avro needs --schema-registry-url")
    regression = task == "regression"
    playing = Playing(data, reading, scenario, seeding, regression=regression)
    # Labels of a single class are for the worker's flags to make sense of.
    scenes = playing.scenes(regression=regression, positives_only=True, loop=loop)
    with Console(stderr=True).status("Sending") as status:
        sent = producer.replay(
            scenes,
            connection,
            topics,
            partitions=partitions,
            rate=scenario.rate,
            on_progress=lambda sent: status.update(f"Sending: {sent.rows:,} rows"),
            stop=stop_on_signal(),
            avro=registry,
            has_ids=playing.has_ids,
        )
    if json:
        print_json(asdict(sent))
    else:
        print(f"sent {sent.rows:,} rows and {sent.labels:,} labels to the stream {topics.stream}")
