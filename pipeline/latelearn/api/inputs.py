"""Python's values as checked features and labels. Nothing here touches a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latelearn.errors import DataError
from latelearn.formats.features import Features, Present
from latelearn.formats.labels import Label
from latelearn.formats.values.columns import are_ordinary, features_of, read_column
from latelearn.formats.values.flatten import check_name, flatten
from latelearn.formats.values.rules import label_of
from latelearn.formats.values.stakes import weights_of
from latelearn.jit.arrays import F64
from latelearn_producers.source import numbered

__all__ = ["label_of", "labels_of", "row_of", "rows_of", "weights_in"]


def row_of(x: object) -> dict[str, Present]:
    if not isinstance(x, Mapping):
        raise DataError(f"a row must be a dict of features, not a {type(x).__name__}")
    return flatten(x)


def rows_of(table: Any, names: Sequence[str] | None) -> Features:
    """From a 2-D array, a data frame, or a list of dicts or of lists."""
    if isinstance(table, Sequence) and (not table or isinstance(table[0], Mapping)):
        return Features.from_dicts([row_of(row) for row in table])
    # Without `object`, numpy would turn the numbers of a list that also holds text into text.
    matrix = np.asarray(table, object if isinstance(table, Sequence) else None)
    if matrix.ndim != 2:
        raise DataError("the rows must be a 2-D array, a data frame or a list of dicts")
    if names is None:
        names = getattr(table, "columns", numbered(matrix.shape[1]))
    names = list(map(str, names))
    if not len(set(names)) == len(names) == matrix.shape[1]:
        raise DataError(f"the {matrix.shape[1]} columns need as many different names")
    check_name(max(names, key=len, default=""))
    if not len(matrix):
        return Features.from_dicts([])
    if matrix.dtype.kind in "biuf" and are_ordinary(matrix):
        return Features.from_matrix(names, matrix)
    if matrix.dtype.kind == "f" and hasattr(table, "astype"):
        matrix = np.asarray(table.astype(object))  # a frame's long integers, with all their digits
    columns = zip(names, map(list, matrix.T), strict=True)
    return features_of({name: read_column(name, cells) for name, cells in columns}, len(matrix))


def weights_in(weights: Any, rows: int) -> F64 | None:
    if weights is None:
        return None
    array = np.asarray(weights, object)
    if array.shape != (rows,):
        raise DataError(f"{rows} rows need as many weights, not the shape {array.shape}")
    return weights_of(array.tolist())


def labels_of(labels: Any, rows: int, *, regression: bool = False) -> list[Label | None]:
    array = np.asarray(labels, object)
    if array.shape != (rows,):
        raise DataError(f"{rows} rows need as many labels, not the shape {array.shape}")
    return [label_of(label, regression=regression) for label in array.tolist()]
