"""Finds what `DATA` names: a file, a benchmark or a generator."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from latelearn.errors import DataError, SettingsError
from latelearn_producers.chance import Purpose, generator
from latelearn_producers.datasets.catalogue import BENCHMARKS
from latelearn_producers.datasets.library import open_benchmark
from latelearn_producers.files.file import File, Frame
from latelearn_producers.files.formats import open_reader
from latelearn_producers.files.roles import named_roles
from latelearn_producers.generators import GENERATORS
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Matrix, Source

NAMES = (*GENERATORS, *BENCHMARKS, "permuted-mnist")


def open_data(
    data: str | Path | Frame,
    reading: Reading = Reading(),  # noqa: B008
    seed: int = 0,
    *,
    regression: bool = False,
) -> Source:
    """A file wins over a name, and a name over a folder. `seed` is for what is made up."""
    name = str(data).lower().replace("_", "-")
    if isinstance(data, Frame) or _is_there(data, may_be_folder=name not in NAMES):
        return open_reader(File(_found(data), reading, regression=regression))
    if name not in NAMES:
        raise DataError(_why_not(str(data), name))
    if flags := [*named_roles(reading), *["ignore"] * bool(reading.ignore)]:
        raise SettingsError(f"--{flags[0].replace('_', '-')} is for files, and {name} is built in")
    if name in GENERATORS:
        return GENERATORS[name](seed)
    if name == "permuted-mnist":
        return permuted(open_benchmark("mnist", reading.data_dir), seed)
    return open_benchmark(name, reading.data_dir)


def open_tables(
    rows: str | Path | Frame, labels: Path | Frame, reading: Reading, *, regression: bool = False
) -> tuple[Source, Source]:
    """Rows, and labels that have their ids. The times in the labels' blocks are the labels' own."""
    known = open_reader(File(_found(labels), reading, regression=regression, holds="labels"))
    columns = {name for role, name in known.roles.items() if role not in ("id", "unknown")}
    columns.add("label")
    return open_reader(File(_found(rows), reading, holds="rows", label_columns=columns)), known


def _is_there(path: str | Path, *, may_be_folder: bool) -> bool:
    """pathlib would raise on a name that is too long."""
    return os.path.isfile(path) or (may_be_folder and os.path.isdir(path))  # noqa: PTH112, PTH113


def _found(data: str | Path | Frame) -> Path | Frame:
    if isinstance(data, Frame):
        return data
    if not _is_there(data, may_be_folder=True):
        raise DataError(f"there is no file {str(data)!r}")
    return Path(data)


def _why_not(data: str, name: str) -> str:
    if os.path.exists(data):  # noqa: PTH110
        return f"{data!r} is a pipe or a device, and only a file or a folder can be read"
    close = get_close_matches(name, NAMES, n=1, cutoff=0.7)
    hint = f"did you mean {close[0]}?" if close else f"the names are {', '.join(NAMES)}"
    return f"there is no file or data set {data!r}: {hint}"


def permuted(source: Source, seed: int, parts: int = 3) -> Source:
    """Equal parts of a table of numbers, each with its own order of the columns."""
    source = source.in_memory()
    size = source.size or 0
    random = generator(seed, Purpose.PIXELS)
    orders = [random.permutation(len(source.names)) for _ in range(parts)]

    def blocks() -> Iterator[Block]:
        first = 0
        for block in source.blocks():
            if not isinstance(block.table, Matrix):
                raise DataError("the pixels of MNIST must be numbers")
            part = np.minimum((first + np.arange(len(block))) * parts // size, parts - 1)
            values = block.table.values
            moved = [values[part == p].take(orders[p], axis=1) for p in np.unique(part)]
            yield replace(block, table=Matrix(source.names, np.concatenate(moved)))
            first += len(block)

    return replace(source, blocks=blocks)


def resolve_base_features(source: Source, given: Sequence[str]) -> tuple[str, ...]:
    """The names that `--base-features` means: those given, or a number of leading columns."""
    if len(given) == 1 and given[0].isdecimal():
        if (count := int(given[0])) > len(source.names):
            raise SettingsError(
                f"--base-features {count} is more than the {len(source.names)} features "
                f"that the data is known to have"
            )
        return source.names[:count]
    known = {*source.names, *source.guessed.values()}
    for name in given:
        if name not in known and not source.more_names:
            close = get_close_matches(name, source.names, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise SettingsError(f"--base-features: the data has no feature {name!r}{hint}")
    return tuple(name for name in dict.fromkeys(given) if name not in source.guessed.values())
