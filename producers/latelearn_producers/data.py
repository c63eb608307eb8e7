"""Finds what `DATA` names: a file, a benchmark or a generator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from latelearn.errors import DataError, SettingsError
from latelearn_producers.chance import Purpose, generator
from latelearn_producers.files.formats import open_file
from latelearn_producers.generators import GENERATORS
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Matrix, Source


def open_data(data: str, reading: Reading = Reading(), seed: int = 0) -> Source:  # noqa: B008
    name = str(data).lower().replace("_", "-")
    if Path(data).is_file():
        return open_file(Path(data), reading)
    if name in GENERATORS:
        return GENERATORS[name](seed)
    if name == "permuted-mnist":
        return permuted(replace(open_data("mnist", reading), size=70_000), seed)
    if reading.data_dir:
        return open_file(Path(reading.data_dir) / f"{name.replace('-', '_')}.csv.gz", reading)
    raise DataError(f"there is no file {data!r}")


def permuted(source: Source, seed: int, parts: int = 3) -> Source:
    """Equal parts of a table of numbers, each with its own order of the columns."""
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
    known = set(source.names)
    for name in given:
        if name not in known and not source.more_names:
            close = get_close_matches(name, source.names, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise SettingsError(f"--base-features: the data has no feature {name!r}{hint}")
    return tuple(dict.fromkeys(given))
