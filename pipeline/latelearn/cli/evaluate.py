"""`latelearn evaluate`."""

import sys
from contextlib import ExitStack
from pathlib import Path

from latelearn.cli import flags
from latelearn.cli.output import announce_compiling, start_logging
from latelearn.errors import SettingsError
from latelearn_producers.settings import Reading, Scenario

_PLOT_POINTS, _ROWS_A_POINT = 200, 250


def evaluate(
    data: str,
    /,
    *,
    chunk: int | None = None,
    predictions: Path | None = None,
    save: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
    model: flags.ModelGroup = flags.ModelFlags(),
    seeding: flags.SeedingGroup = flags.Seeding(),
    scenario: flags.ScenarioGroup = Scenario(),
    reading: flags.ReadingGroup = Reading(),
    waiting: flags.WaitingGroup = flags.WaitingFlags(),
) -> None:
    """Run the worker's learning on a file, without a broker.

    Parameters
    ----------
    data
        A file, a benchmark's name, synthetic-payments, synthetic-sea or synthetic-hyperplane.
    chunk
        Predict this many rows before training on any, and leave the first chunk unscored.
    predictions
        Write the prediction records to this file, one a line.
    save
        Write the trained model to this file.
    plot
        Draw the scores and hidden units into this file (.png, .svg or .pdf).
    json
        Print the result as one JSON object.
    """
    from latelearn.backtesting import evaluate as offline
    from latelearn.backtesting.preparing import prepare
    from latelearn.cli.result import print_result
    from latelearn.formats.batches import Predictions
    from latelearn.formats.predictions import encode_predictions
    from latelearn.storage.model_file import save_model
    from latelearn.storage.versions import FIRST
    from latelearn.training.warm_up import warm_up

    start_logging()
    announce_compiling()
    _check_outputs(Path(data), model.load, predictions, plot, save)
    playing, _, learner, title = prepare(data, model, seeding, scenario, reading, waiting)
    spec = learner.predictor.model.spec
    if save:
        learner.predictor.model.state()  # one that cannot be stored must fail before it learns
    scenes = playing.scenes(spec.base_features)
    warm_up(spec)
    with ExitStack() as stack:
        file = predictions and stack.enter_context(predictions.open("wb"))
        status = None
        if sys.stderr.isatty():
            from rich.console import Console

            status = stack.enter_context(Console(stderr=True).status("Learning"))

        def on_predictions(batch: Predictions) -> None:
            if file:
                file.write(b"\n".join([*encode_predictions(batch, spec.name, FIRST), b""]))
            if status:
                status.update(f"Learning: {learner.scores.rows:,} rows")

        every = max(1, playing.total // _PLOT_POINTS) if playing.total else _ROWS_A_POINT
        result = offline.evaluate(
            scenes,
            learner,
            chunk=chunk,
            trace_every=every if plot else None,
            on_predictions=on_predictions,
        )
    if save:
        save_model(learner, save, has_ids=playing.has_ids, has_times=playing.has_times)
    print_result(result, learner, as_json=json)
    if plot:
        from latelearn.backtesting.plot import plot_trace

        plot_trace(result.trace, title, plot)


def _check_outputs(data: Path, load: Path | None, *outputs: Path | None) -> None:
    """Refuse before the run what would fail after it, or overwrite its input.

    The last output is the model's file, which may replace the one that was loaded.
    """
    taken = {data.resolve()}
    for output in reversed(outputs):
        if output and (output.is_dir() or not output.parent.is_dir()):
            raise SettingsError(f"cannot write {output}: it must be a file in a folder that exists")
        if output and output.resolve() in taken:
            raise SettingsError(f"{output} is named twice, and would be overwritten")
        taken |= {path.resolve() for path in (output, load) if path}
