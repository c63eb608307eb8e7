"""Finds a benchmark: in `--data-dir` if there is one, else in the user's cache or upstream."""

import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from latelearn.errors import DataError
from latelearn_producers.datasets.catalogue import BENCHMARKS, Benchmark
from latelearn_producers.datasets.convert import Matrix
from latelearn_producers.files.formats import open_file
from latelearn_producers.settings import Reading
from latelearn_producers.source import Source

_CACHE_FOLDER = "benchmarks-1"  # count up when a converter's result changes


def open_benchmark(name: str, data_dir: Path | None) -> Source:
    benchmark = BENCHMARKS[name]
    if data_dir is None:
        return Source.from_matrix(*_cached(name, benchmark))
    folder = Path(data_dir).expanduser()
    stem = name.replace("-", "_")
    for path in (folder / f"{s}{end}" for s in (stem, name) for end in (".csv.gz", ".csv")):
        if path.is_file():
            return replace(open_file(path, Reading()), size=benchmark.size)
    for place in (folder, folder / "raw"):
        files = [place / file.name for file in benchmark.files]
        if all(map(Path.is_file, files)):
            return Source.from_matrix(*_converted(benchmark, files))
    published = " and ".join(file.name for file in benchmark.files)
    raise DataError(f"--data-dir {folder} has neither {stem}.csv.gz nor {published}")


def _converted(benchmark: Benchmark, files: list[Path]) -> Matrix:
    for upstream, file in zip(benchmark.files, files, strict=True):
        upstream.check(file)
    return benchmark.convert(files)


def _cached(name: str, benchmark: Benchmark) -> Matrix:
    path = user_cache_path("latelearn") / _CACHE_FOLDER / f"{name}.npz"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Several processes may do this at once, and none may see half a file.
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                files = [file.download(Path(scratch)) for file in benchmark.files]
                np.savez(Path(scratch, path.name), **_converted(benchmark, files)._asdict())
                Path(scratch, path.name).replace(path)
        return _loaded(path)
    except OSError as error:
        raise DataError(f"cannot use the cache {path}: {error.strerror}") from error


def _loaded(path: Path) -> Matrix:
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            return Matrix(stored["names"].tolist(), stored["values"], stored["labels"])
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"the cached {path} is damaged: delete it") from error
