"""Turns published files into tables of numbers, with classes numbered from 0.

The files' hashes have been checked, so these functions trust what they read.
"""

import csv
import gzip
import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latelearn.errors import DataError
from latelearn.jit.arrays import I64, Array
from latelearn_producers.files.formats import open_file
from latelearn_producers.settings import Reading
from latelearn_producers.source import numbered

_ELECTRICITY = "date day period nswprice nswdemand vicprice vicdemand transfer"
_MAGIC = "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist"


class Matrix(NamedTuple):
    names: Sequence[str]
    values: Array  # by [row, name], where NaN is absent
    labels: I64


def label_last(files: list[Path]) -> Matrix:
    numbers = _numbers(files[0])
    return _table(numbers[:, :-1], numbers[:, -1])


def label_first(files: list[Path]) -> Matrix:
    numbers = np.concatenate([_numbers(file) for file in files])
    return _table(numbers[:, 1:], numbers[:, 0])


def labels_apart(files: list[Path]) -> Matrix:
    values, labels = map(_numbers, files)
    return _table(values, labels)


def electricity(files: list[Path]) -> Matrix:
    return labels_apart(files)._replace(names=_ELECTRICITY.split())


def magic04(files: list[Path]) -> Matrix:
    cells = np.loadtxt(files[0], str, delimiter=",")
    table = _table(cells[:, :-1].astype(np.float64), cells[:, -1] == "g")
    return table._replace(names=_MAGIC.split())


def libsvm(files: list[Path]) -> Matrix:
    values, labels = open_file(files[0], Reading()).to_matrix()
    return _table(values, np.array(labels))


def one_hot_matlab(files: list[Path]) -> Matrix:
    """One large matrix, whose last two columns mark the class."""
    from scipy.io import loadmat

    try:
        arrays = [value for value in loadmat(files[0]).values() if isinstance(value, np.ndarray)]
    except NotImplementedError as error:
        raise DataError(f"{files[0].name} is in a MATLAB format that SciPy cannot read") from error
    numbers = max(arrays, key=np.size)
    if not (numbers[:, -2:].sum(axis=1) == 1).all():
        raise DataError(f"{files[0].name} does not end in two columns that mark the class")
    return _table(numbers[:, :-2].astype(np.float64), numbers[:, -2:].argmax(axis=1))


def mnist(files: list[Path]) -> Matrix:
    """The training, validation and test parts, which hold each pixel divided by 256."""
    with gzip.open(files[0]) as stream:
        images, digits = zip(*_ArraysOnly(stream, encoding="latin1").load(), strict=True)
    pixels = np.concatenate([np.rint(part * 256).astype(np.uint8) for part in images])
    table = _table(pixels, np.concatenate(digits))
    return table._replace(names=[f"p{pixel}" for pixel in range(pixels.shape[1])])


def diabetes(files: list[Path]) -> Matrix:
    """Recoded as in Agarwal et al.'s review. The class is "readmitted within 30 days"."""
    with zipfile.ZipFile(files[0]) as archive:
        text = archive.read("dataset_diabetes/diabetic_data.csv").decode()
    names, *rows = csv.reader(io.StringIO(text))
    _, _, *columns, readmitted = zip(*rows, strict=True)  # the first two are ids
    values = np.column_stack([_recoded(column) for column in columns])
    return _table(values, np.array(readmitted) == "<30")._replace(names=names[2:-1])


def _recoded(column: Sequence[str]) -> Array:
    """Numbers stay, brackets become their midpoints, and categories count from 1 in order."""
    distinct = sorted(set(column) - {"?", "None"})
    if all(map(str.isdecimal, distinct)):
        code = {text: float(text) for text in distinct}
    elif any(text.startswith("[") for text in distinct):
        bounds = {text: text.replace(">200", "200-225").strip("[)").split("-") for text in distinct}
        code = {text: (int(low) + int(high)) / 2 for text, (low, high) in bounds.items()}
    else:
        code = {text: float(number) for number, text in enumerate(distinct, 1)}
    return np.array([code.get(text, np.nan) for text in column])


def _numbers(file: Path) -> Array:
    return np.loadtxt(file.read_text().replace(",", " ").splitlines())


def _table(values: Array, classes: Array) -> Matrix:
    return Matrix(numbered(values.shape[1]), values, np.unique(classes, return_inverse=True)[1])


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] != "numpy" or name not in ("_reconstruct", "ndarray", "dtype"):
            raise DataError(f"MNIST should hold only arrays, and not {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)
