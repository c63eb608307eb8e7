"""`latelearn model challenge`, `compare` and `promote`."""

from pathlib import Path

from latelearn.cli import flags
from latelearn.cli.output import print_json, printable, start_logging
from latelearn.cli.versions import WAIT_SECONDS, report_results
from latelearn.errors import SettingsError
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.metrics.terminal.text import table_text


def challenge(
    file: Path | None = None,
    /,
    *,
    end: bool = False,
    wait: float = WAIT_SECONDS,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Run a second model on a stream's rows and labels. It answers nobody.

    Parameters
    ----------
    file
        A model file, from `evaluate --save` or `model export`. It replaces any other challenger.
    end
        Drop the challenger.
    wait
        Seconds to wait for the workers. The request stands even if none has answered.
    """
    from latelearn.kafka.checkpoints import commands
    from latelearn.storage.model_file import read_model

    start_logging()
    if end == bool(file):
        raise SettingsError("give either a model FILE or --end")
    if file is None:
        report_results(commands.conclude(connection, topics, "end", wait), "has no challenger")
        return
    model, source = read_model(file), printable(file.name)
    results = commands.send_model(connection, topics, "challenge", model, source, wait)
    report_results(results, f"has the challenger {source}")


def compare(
    *,
    json: bool = False,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Score the challenger beside the champion. The verdict holds however often you ask.

    Parameters
    ----------
    json
        Print one JSON object.
    """
    from latelearn.kafka.checkpoints.commands import comparison_in, latest_checkpoints
    from latelearn.metrics.challenge import as_json, as_rows, verdict

    start_logging()
    found = comparison_in(latest_checkpoints(connection, topics))
    if json:
        print_json(as_json(found))
    else:
        print(table_text(as_rows(found)), verdict(found), sep="\n\n")


def promote(
    *,
    wait: float = WAIT_SECONDS,
    topics: flags.TopicsGroup = Topics(),
    connection: flags.ConnectionGroup = Connection(),
) -> None:
    """Have the challenger answer in the champion's place. `model rollback` undoes it.

    Parameters
    ----------
    wait
        Seconds to wait for the workers. The request stands even if none has answered.
    """
    from latelearn.kafka.checkpoints.commands import conclude

    start_logging()
    report_results(conclude(connection, topics, "promote", wait))
