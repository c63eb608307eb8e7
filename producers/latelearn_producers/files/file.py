"""A user's file: its bytes, its numbered lines, and what there is to say about it."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, NamedTuple, Self, TextIO, TypeVar

from latelearn.errors import DataError, RecordError, SettingsError
from latelearn.formats.values.spellings import Mark, shown
from latelearn_producers.settings import Reading

MAX_LINE_LENGTH = 16_000_000  # characters
CHUNK_LENGTH = 250_000  # characters that are read at once
SPARSE_CHUNK_LENGTH = 2_000_000  # more, where every block pays for each name that it has
FEATHER_MARK = b"ARROW1"
_MAX_WARNINGS = 10
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_Out = TypeVar("_Out")

_log = logging.getLogger(__name__)


class Frame(NamedTuple):
    """An Arrow table in place of a file."""

    name: str
    table: Any

    def __str__(self) -> str:
        return self.name


class File:
    """`holds` says whether it has both rows and their labels.

    A file of rows alone has no features by the names of the `label_columns` in the other file.
    """

    def __init__(
        self,
        data: Path | Frame,
        reading: Reading,
        *,
        regression: bool = False,
        holds: Literal["both", "rows", "labels"] = "both",
        label_columns: Collection[str] = (),
    ) -> None:
        self.path = path = Path(data.name) if isinstance(data, Frame) else data
        self.table = data.table if isinstance(data, Frame) else None
        self.reading, self.regression = reading, regression
        self.holds, self.label_columns = holds, label_columns
        encoding = reading.encoding
        self.inner_name = path.stem if path.suffix.lower() in _COMPRESSED else path.name
        self.decimal: Mark = reading.decimal or "either"  # a table's own rows may tell more
        self.unit = "line"  # what places in the file are counted in
        self._warned: set[Hashable] = set()
        try:
            "".encode(encoding)
        except LookupError:
            raise SettingsError(f"--encoding {shown(encoding)} is not an encoding") from None
        # This reads UTF-8 with or without the mark that Excel puts first.
        self._encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding

    def error(self, message: str, line: int | None = None) -> DataError:
        return DataError(self._placed(message, line))

    def warn(self, topic: Hashable, message: str, line: int | None = None) -> None:
        """Once for each topic, however often the file is read."""
        if topic not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(topic)
            last = " (no more warnings follow)" if len(self._warned) == _MAX_WARNINGS else ""
            _log.warning("%s%s", self._placed(message, line), last)

    def each(
        self, read: Callable[[Any], _Out], cells: Sequence[Any], lines: Sequence[int]
    ) -> list[_Out]:
        """Reads each cell, and names the line of one that is bad."""
        meanings: list[_Out] = []
        try:
            for cell in cells:
                meanings.append(read(cell))
        except RecordError as error:
            raise self.error(str(error), lines[len(meanings)]) from error
        return meanings

    def each_distinct(
        self, read: Callable[[Any], _Out], cells: Sequence[Any], lines: Sequence[int]
    ) -> dict[Any, _Out]:
        """Likewise, but once for equal cells."""
        try:
            return {cell: read(cell) for cell in dict.fromkeys(cells)}
        except RecordError:
            self.each(read, cells, lines)
            raise

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with self._decompressed() as stream:
                yield stream
        except _UNREADABLE as error:
            cause = getattr(error, "strerror", None) or error
            raise self.error(f"it cannot be read: {cause}") from error

    def first_bytes(self) -> bytes:
        """Enough to tell a format. This also finds the name inside a zip."""
        with self.binary() as stream:
            return stream.read(8)

    @contextmanager
    def lines(self) -> Iterator["Lines"]:
        with self.binary() as stream:
            try:
                yield Lines(self, io.TextIOWrapper(stream, self._encoding))
            except UnicodeError as error:
                raise self.error(
                    f"it is not {self._encoding.removesuffix('-sig')} text: save it as UTF-8, "
                    f"or name its --encoding (Excel uses cp1252 and utf-16)"
                ) from error

    def _decompressed(self) -> Any:
        match self.path.suffix.lower():
            case ".gz":
                return gzip.open(self.path)
            case ".bz2":
                return bz2.open(self.path)
            case ".xz":
                return lzma.open(self.path)
            case ".zst":
                import pyarrow

                return pyarrow.input_stream(self.path, compression="zstd")
            case ".zip":
                return self._largest_member()
        return self.path.open("rb")

    def _largest_member(self) -> IO[bytes]:
        with zipfile.ZipFile(self.path) as archive:  # an open member outlives it
            members = [
                member
                for member in archive.infolist()
                if not (member.is_dir() or PurePosixPath(member.filename).name.startswith("."))
            ]
            if not members:
                raise self.error("it holds no file")
            largest = max(members, key=lambda member: member.file_size)
            self.inner_name = PurePosixPath(largest.filename).name
            if len(members) > 1:
                self.warn("zip", f"reading {shown(self.inner_name)}, the largest file in it")
            try:
                return archive.open(largest)
            except RuntimeError as error:  # a password, or an unknown method
                raise self.error("it is locked, or packed in an unusual way: unzip it") from error

    def _placed(self, message: str, line: int | None) -> str:
        place = "" if line is None else f", {self.unit} {line}"
        return f"{self.path.name}{place}: {message}"


class Lines:
    """The lines of a text, with their ends, one by one or in chunks."""

    def __init__(self, file: File, text: TextIO) -> None:
        self.number = 0  # of the last line given
        self._file = file
        self._text = text

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if not (line := self._text.readline(MAX_LINE_LENGTH + 1)):
            raise StopIteration
        self.number += 1
        if len(line) > MAX_LINE_LENGTH:
            raise self._file.error(f"it has over {MAX_LINE_LENGTH:,} characters", self.number)
        return line

    def head(self, lines: int, length: int, at_least: int = 1) -> list[str]:
        """The first lines, but no more than `at_least` once they have `length` characters."""
        head: list[str] = []
        for line in islice(self, lines):
            head.append(line)
            if (length := length - len(line)) < 0 and len(head) >= at_least:
                break
        return head

    def chunks(self, at_least: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Some lines at a time, after the number of the first."""
        while text := self._text.read(min(max(CHUNK_LENGTH, at_least), MAX_LINE_LENGTH)):
            first, lines = self.number + 1, io.StringIO(text).readlines()
            self.number += text.count("\n")
            if not text.endswith("\n"):
                lines[-1] += next(self, "")
                self.number = first + len(lines) - 1
            yield first, lines
