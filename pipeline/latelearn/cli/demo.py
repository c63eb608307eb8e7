"""`latelearn demo`."""

import sys

from latelearn.cli import flags
from latelearn.cli.output import announce_compiling, start_logging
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
    from latelearn.backtesting.preparing import prepare
    from latelearn.cli.result import print_result
    from latelearn.cli.show import Show

    start_logging()
    announce_compiling()
    playing, given, learner, title = prepare(data, model, seeding, scenario, reading, waiting)
    spec = learner.predictor.model.spec
    show = Show(playing.scenes(spec.base_features), scenario.rate, learner)
    outcome = show.run(given, title, playing.total, metrics_port)
    if outcome:
        print_result(*outcome, as_json=json)
    if not show.is_complete:
        sys.exit(130)
