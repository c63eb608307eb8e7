"""A published file, pinned by commit and hash."""

import hashlib
import logging
import sys
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from latelearn.errors import DataError

if TYPE_CHECKING:
    from rich.progress import Progress

HOST = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 15
_CHUNK_BYTES = 1 << 16


class Upstream(NamedTuple):
    commit: str  # as owner/repository/hash
    path: str
    sha256: str | None
    git_blob: str = ""  # git's hash of the file, for want of a sha256

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def url(self) -> str:
        return f"{HOST}/{self.commit}/{self.path}"

    def check(self, file: Path) -> None:
        content = file.read_bytes()
        if self.sha256:
            matches = hashlib.sha256(content).hexdigest() == self.sha256
        else:
            blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
            matches = blob.hexdigest() == self.git_blob
        if not matches:
            raise DataError(f"this {self.name} has not the hash of the one published at {self.url}")

    def download(self, folder: Path) -> Path:
        """Into `folder`, unchecked."""
        import pooch
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        pooch.get_logger().setLevel(logging.WARNING)
        columns = (*Progress.get_default_columns()[:2], DownloadColumn())
        with Progress(*columns, console=Console(file=sys.stderr)) as progress:
            downloader = pooch.HTTPDownloader(
                _Bar(progress, f"Downloading {self.name}"), _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS
            )
            try:
                return Path(pooch.retrieve(self.url, None, self.name, folder, None, downloader))
            except OSError as error:  # those of requests among them
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
                raise DataError(
                    f"cannot download {self.url} ({cause}): put the file in a folder and give "
                    f"--data-dir, or try synthetic-sea, which needs no download"
                ) from error


class _Bar:
    """A task of rich's, with the methods that pooch calls."""

    def __init__(self, progress: "Progress", title: str) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task(title, total=None)

    def update(self, count: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        pass
