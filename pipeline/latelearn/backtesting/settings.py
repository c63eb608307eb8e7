"""All that a backtest can be told. Light enough for `--help`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from latelearn.errors import SettingsError
from latelearn.flags import ModelFlags, Seeding, StreamFlags, WaitingFlags
from latelearn.kafka.connection import Connection
from latelearn_producers.settings import Reading, Scenario


@dataclass(frozen=True, kw_only=True)
class Running:
    chunk: int | None = None
    """Predict this many rows before training on any, and leave the first chunk unscored."""
    skip_labels: tuple[str, ...] = ()
    """Leave out the labels that arrived in this time, given as FROM..TO. May be repeated."""


@dataclass(frozen=True, kw_only=True)
class Outputs:
    predictions: Path | None = None
    """Write the prediction records to this file, one a line."""
    report: Path | None = None
    """Write a report with charts to this HTML file."""
    examples: Path | None = None
    """Write each row as the model got it, with its label and both times, to this Parquet file."""
    plot: Path | None = None
    """Draw the scores and hidden units into this file (.png, .svg or .pdf)."""
    save: Path | None = None
    """Write the trained model to this file."""

    def check(self, inputs: Iterable[Path], load: Path | None) -> None:
        """Refuse before the run what would fail after it, or overwrite its input.

        Only the model's file may replace the one that was loaded.
        """
        taken = {path.resolve() for path in inputs}
        for output in self.save, self.predictions, self.report, self.examples, self.plot:
            if output and (output.is_dir() or not output.parent.is_dir()):
                message = f"cannot write {output}: it must be a file in a folder that exists"
                raise SettingsError(message)
            if output and output.resolve() in taken:
                raise SettingsError(f"{output} is named twice, and would be overwritten")
            taken |= {path.resolve() for path in (output, load) if path}


@dataclass(frozen=True)
class Settings:
    """The groups of flags. No flag's name is in two of them."""

    running: Running = field(default_factory=Running)
    outputs: Outputs = field(default_factory=Outputs)
    model: ModelFlags = field(default_factory=ModelFlags)
    seeding: Seeding = field(default_factory=Seeding)
    scenario: Scenario = field(default_factory=Scenario)
    reading: Reading = field(default_factory=Reading)
    waiting: WaitingFlags = field(default_factory=WaitingFlags)
    stream: StreamFlags = field(default_factory=StreamFlags)
    connection: Connection = field(default_factory=Connection)
