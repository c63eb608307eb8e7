"""What `latelearn.backtest` returns."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from latelearn.api.loading import load
from latelearn.backtesting.report.page import summary_html
from latelearn.backtesting.run import Finished
from latelearn.metrics.terminal.text import table_text


class Backtest:
    """The result of a backtest. Its rows wait in a temporary file until they are asked for."""

    def __init__(self, finished: Finished, as_frame: Callable[[Any], Any]) -> None:
        self._finished, self._as_frame = finished, as_frame
        self.scores: dict[str, Any] = finished.findings.as_json()
        """What `latelearn evaluate --json` prints."""
        self.warnings: list[str] = finished.warnings
        """All that were logged during the run."""

    @cached_property
    def predictions(self) -> Any:
        """A frame in time order, with each row's `id` and `prediction`.

        `probability` is that of the positive class. Many classes have a `probability_NAME` each,
        and an estimate has the `low` and `high` of its interval. All are null before any label.
        """
        return self._as_frame(self._finished.tables.predictions(self._finished.positive))

    @cached_property
    def examples(self) -> Any:
        """A frame of `id`, `time`, `label`, `label_time`, and what the model got for the row."""
        return self._as_frame(pa.concat_tables(self._finished.tables.examples()))

    @cached_property
    def model(self) -> Any:
        """The trained classifier or regressor. Its `save` writes a file for `worker --load`.

        Its `time` is the rows' column of times. A row without it follows on the latest one.
        """
        name, flags = self.scores["model"], self._finished.prepared.settings.model
        with TemporaryDirectory(prefix="latelearn-") as folder:
            self._finished.save_model(path := Path(folder, "model"))
            model = load(path, own_model=name, allow_pickle=flags.allow_pickle)
        model.time, model._session.needs_time = (
            self._finished.prepared.input.roles.get("time"),
            False,
        )
        return model

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the verdict and its charts as one HTML file, which needs no network."""
        self._finished.write_report(Path(path))

    def __repr__(self) -> str:
        return "\n\n".join(map(table_text, self._finished.findings.as_tables()))

    def _repr_html_(self) -> str:
        return summary_html(self._finished.prepared.title, self._finished.findings, self.warnings)
