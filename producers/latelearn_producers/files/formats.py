"""Opens a file with the reader for its format."""

import gzip
from pathlib import Path

import numpy as np

from latelearn_producers.settings import Reading
from latelearn_producers.source import Source


def open_file(path: Path, reading: Reading) -> Source:
    """A table of numbers with a header, whose last column is the label."""
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as lines:
        names = next(lines).strip().split(",")
        table = np.loadtxt(lines, delimiter=",", ndmin=2)
    return Source.from_matrix(names[:-1], table[:, :-1], table[:, -1].astype(int))
