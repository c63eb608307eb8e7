"""`latelearn worker`."""

from contextlib import suppress
from dataclasses import replace

from latelearn.cli import flags
from latelearn.cli.output import announce_compiling, start_logging
from latelearn.errors import SettingsError
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.stream import Topics


def worker(
    *,
    trust: tuple[str, ...] = (),
    verbose: bool = False,
    model: flags.ModelGroup = flags.ModelFlags(),
    seeding: flags.SeedingGroup = flags.Seeding(),
    waiting: flags.WaitingGroup = flags.WaitingFlags(),
    settings: flags.WorkerGroup = WorkerSettings(),
    shape: flags.ShapeGroup = flags.ShapeFlags(),
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Answer a stream's rows and learn from its labels, until interrupted.

    Parameters
    ----------
    trust
        A package.module:factory that may build a challenger or a replacement. It can be repeated.
    verbose
        Also log what Faust and the Kafka clients report.
    """
    start_logging(is_service=True, verbose=verbose)
    base_features = flags.split(seeding.base_features)
    if len(base_features) == 1 and base_features[0].isdecimal():
        raise SettingsError("a stream has no columns to count: give --base-features their names")
    with suppress(KeyboardInterrupt):  # before the worker handles signals, there is nothing to save
        from latelearn.kafka.worker.app import run_worker

        announce_compiling()
        given = flags.given_settings(model, seeding.seed, base_features, waiting, shape)
        given.check()
        run_worker(connection, topics, replace(given, trusted=trust), settings)
