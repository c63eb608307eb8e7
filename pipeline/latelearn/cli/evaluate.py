"""`latelearn evaluate`."""

import sys

from latelearn.backtesting.settings import Outputs, Running, Settings
from latelearn.cli import flags
from latelearn.cli.output import announce_compiling, print_findings, start_logging
from latelearn.kafka.connection import Connection
from latelearn_producers.settings import Reading, Scenario


def evaluate(
    data: str | None = None,
    /,
    *,
    json: bool = False,
    outputs: flags.OutputsGroup = Outputs(),
    running: flags.RunningGroup = Running(),
    model: flags.ModelGroup = flags.ModelFlags(),
    seeding: flags.SeedingGroup = flags.Seeding(),
    scenario: flags.ScenarioGroup = Scenario(),
    reading: flags.ReadingGroup = Reading(),
    waiting: flags.WaitingGroup = flags.WaitingFlags(),
    stream: flags.StreamGroup = flags.StreamFlags(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Backtest the worker's learning on a file, or on what a stream's topics hold.

    Parameters
    ----------
    data
        A file, a benchmark's name, synthetic-payments, synthetic-sea or synthetic-hyperplane.
    json
        Print the result as one JSON object.
    """
    from latelearn.backtesting.run import run

    start_logging()
    announce_compiling()
    settings = Settings(
        running, outputs, model, seeding, scenario, reading, waiting, stream, connection
    )
    finished = run(data, settings, shows_progress=sys.stderr.isatty())
    print_findings(finished.findings, as_json=json)
    finished.write_outputs()
