"""`latelearn route`."""

from typing import Annotated

from cyclopts import Parameter

from latelearn.cli import flags
from latelearn.cli.interrupts import stop_on_signal
from latelearn.cli.output import start_logging
from latelearn.formats.shape import RecordShape
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import RouteSettings
from latelearn.kafka.stream import Topics


def route(
    *,
    from_features: str = "",
    from_labels: str = "",
    partitions: int = 1,
    settings: Annotated[RouteSettings, Parameter(name="*")] = RouteSettings(),
    shape: flags.ShapeGroup = flags.ShapeFlags(),
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Copy topics into a stream's own, so that a row and its label share a partition.

    Only a worker with --models above 1 needs that. The copies are keyed by id and in latelearn's
    own shape, so the worker needs no flags for fields. It runs until interrupted.

    Parameters
    ----------
    from_features
        The topic that has the rows. Leave it out if `serve` records them.
    from_labels
        The topic that has the labels.
    partitions
        How many partitions the stream gets if it does not exist yet.
    """
    stop = stop_on_signal()
    from latelearn.kafka import route as router

    start_logging(is_service=True)
    inputs, fields = (from_features, from_labels), RecordShape(**shape.given())
    routed = router.route(connection, inputs, fields, topics, partitions, settings, stop)
    print("copied {rows:,} rows, {labels:,} labels, {dead_letters:,} bad ones".format_map(routed))
