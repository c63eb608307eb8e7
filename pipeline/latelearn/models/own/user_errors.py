"""Failures in a user's code, as errors that name the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import extract_tb

from latelearn.errors import LatelearnError


@contextmanager
def raised_in(model: str) -> Iterator[None]:
    try:
        yield
    except LatelearnError:
        raise
    except Exception as error:
        frame = extract_tb(error.__traceback__)[-1]
        raise LatelearnError(
            f"{model} raised {type(error).__name__} at {frame.filename}:{frame.lineno}: {error}"
        ) from error
