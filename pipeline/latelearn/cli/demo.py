"""`latelearn demo`."""

import sys

from latelearn.backtesting.settings import Settings
from latelearn.cli import flags
from latelearn.cli.output import announce_compiling, print_findings, start_logging
from latelearn_producers.settings import Reading, Scenario


def demo(
    data: str = "synthetic-sea",
    /,
    *,
    metrics_port: int = 0,
    json: bool = False,
    model: flags.ModelGroup = flags.ModelFlags(),
    seeding: flags.SeedingGroup = flags.Seeding(),
    scenario: flags.ScenarioGroup = Scenario(),
    reading: flags.ReadingGroup = Reading(),
    waiting: flags.WaitingGroup = flags.WaitingFlags(),
) -> None:
    """Start a local Kafka, replay a data set through a worker, and watch it learn.

    Parameters
    ----------
    data
        A file, a benchmark's name, synthetic-payments, synthetic-sea or synthetic-hyperplane.
    metrics_port
        The port of the worker's /metrics. By default any free one.
    json
        Print the result as one JSON object.
    """
    from latelearn.backtesting.findings import Findings
    from latelearn.backtesting.run import Prepared
    from latelearn.cli.show import Show

    start_logging()
    announce_compiling()
    settings = Settings(
        model=model, seeding=seeding, scenario=scenario, reading=reading, waiting=waiting
    )
    prepared = Prepared(data, settings)
    show = Show(prepared.scenes(), scenario.rate, prepared.learner)
    if outcome := show.run(prepared.given, prepared.title, prepared.input.total, metrics_port):
        findings = Findings(*outcome)
        findings.warn()
        print_findings(findings, as_json=json)
    if not show.is_complete:
        sys.exit(130)
