"""`latelearn serve`."""

from typing import Annotated

from cyclopts import Parameter

from latelearn.cli import flags
from latelearn.cli.interrupts import stop_on_signal
from latelearn.cli.output import announce_compiling, start_logging
from latelearn.formats.shape import RecordShape
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.serving.settings import Listening


def serve(
    *,
    listening: Annotated[Listening, Parameter(name="*")] = Listening(),
    model: str | None = None,
    allow_pickle: bool = False,
    verbose: bool = False,
    shape: flags.ShapeGroup = flags.ShapeFlags(),
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Answer POST /predict with the workers' latest models, until interrupted.

    Each row goes on to the features topic with its answer, for its label to find. Flags for
    fields are needed only behind `route`: otherwise the workers' own are used.

    Parameters
    ----------
    model
        The package.module:factory of the workers' own model, to say that you trust that code.
    allow_pickle
        Load a River model by pickle, which runs code: only for state that you trust.
    verbose
        Also log what the Kafka clients report.
    """
    stop = stop_on_signal()
    start_logging(is_service=True, verbose=verbose)
    from latelearn.serving.following import Trust
    from latelearn.serving.run import run_server

    announce_compiling()
    run_server(
        connection,
        topics,
        listening,
        Trust(model, allow_pickle),
        RecordShape(**shape.given()),
        stop,
    )
