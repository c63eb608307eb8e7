"""Private: the command line. A command imports what is heavy only when it runs."""

import gc
import signal
import sys
from importlib.metadata import version

from cyclopts import App, Parameter, config

from latelearn.cli import (
    broker,
    challenge,
    demo,
    evaluate,
    model,
    replay,
    reproduce,
    route,
    serve,
    versions,
    worker,
)
from latelearn.cli.output import printable
from latelearn.errors import LatelearnError


def _shown(default: object) -> str | None:
    """Flags that are off or empty need no word on their default."""
    return None if default is None or default is False or default in ((), "") else str(default)


app = App(
    name="latelearn",
    help="Online classification on Kafka, where labels arrive late and features come and go.",
    version=lambda: version("latelearn"),
    config=config.Env("LATELEARN_", command=False, show=False),
    default_parameter=Parameter(negative_iterable=(), negative_none=(), show_default=_shown),
    help_epilogue="Every flag is also an environment variable: --max-age is LATELEARN_MAX_AGE.",
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
)
for _command in (
    demo.demo,
    evaluate.evaluate,
    worker.worker,
    serve.serve,
    replay.replay,
    route.route,
    broker.broker,
    reproduce.reproduce,
):
    app.command(_command)
_models = App(
    name="model", help="Look at a stored model, export it, change it, or try another beside it."
)
for _subcommand in (
    model.inspect,
    model.export,
    versions.versions,
    versions.rollback,
    versions.replace,
    challenge.challenge,
    challenge.compare,
    challenge.promote,
):
    _models.command(_subcommand)
app.command(_models)


def main() -> None:
    # Imports and batches make many objects and few cycles, so collecting often is waste.
    gc.set_threshold(100_000)
    # So that clean-up runs. A script's background job starts with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        app(sys.argv[1:])
    except (LatelearnError, OSError) as error:
        sys.exit(f"latelearn: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # or Python would search them all for cycles as it exits
