"""Python's values as checked features and labels. Nothing here touches a model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latelearn.core.errors import DataError
from latelearn.core.features import Features
from latelearn.core.labels import Label
from latelearn.records.flatten import flatten
from latelearn.records.limits import MAX_LABEL_LENGTH
from latelearn_producers.source import numbered


def row_of(x: object) -> dict[str, float | str]:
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
    if matrix.dtype.kind not in "biuf":
        rows = (dict(zip(names, row, strict=True)) for row in matrix.tolist())
        return Features.from_dicts([flatten(row) for row in rows])
    # One row stands for all in the checks: it has every name, and is infinite where any row is.
    flatten(dict(zip(names, np.where(np.isinf(matrix).any(axis=0), math.inf, 0), strict=True)))
    return Features.from_matrix(names, matrix)


def label_of(y: object) -> Label | None:
    """None and NaN are no label. Whole floats, as arrays often hold, become integers."""
    if isinstance(y, np.generic):
        y = y.item()
    if y is None or (isinstance(y, float) and math.isnan(y)):
        return None
    if isinstance(y, float) and y.is_integer():
        y = int(y)
    if not isinstance(y, str | int):
        raise DataError(f"a label must be a string, integer or boolean, not {y!r:.40}")
    if len(y) > MAX_LABEL_LENGTH if isinstance(y, str) else not -(2**63) <= y < 2**63:
        raise DataError(f"a label is over {MAX_LABEL_LENGTH} characters or 64 bits")
    return y


def labels_of(labels: Any, rows: int) -> list[Label | None]:
    array = np.asarray(labels, object)
    if array.shape != (rows,):
        raise DataError(f"{rows} rows need as many labels, not the shape {array.shape}")
    return list(map(label_of, array.tolist()))
