"""What commands print: results on standard output, and all else on standard error."""

import logging
import sys
from typing import TYPE_CHECKING, Any

import msgspec

from latelearn.metrics.terminal.text import printable, table_text

if TYPE_CHECKING:
    from latelearn.backtesting.findings import Findings

__all__ = ["printable"]

# Faust logs under the module of a subclass.
_LIBRARIES = ("asyncio", "faust", "librdkafka", "mode", "latelearn.kafka.worker.app")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a live display puts itself in the place of standard error.
        print(*map(printable, self.format(record).split("\n")), sep="\n", file=sys.stderr)


def start_logging(*, is_service: bool = False, verbose: bool = False) -> None:
    """The Kafka libraries report much that they then recover from, so they speak only if asked."""
    handler = _Handler()
    prefix = "%(asctime)s %(levelname)s" if is_service else "latelearn:"
    handler.setFormatter(logging.Formatter(f"{prefix} %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("latelearn").setLevel(logging.INFO if is_service else logging.WARNING)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.INFO if verbose else logging.CRITICAL + 1)


def announce_compiling() -> None:
    """Say so, once, if a kernel is not in the cache."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        has_spoken = False

        def on_start(self, _: object) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                print("latelearn: compiling, once; later runs start at once", file=sys.stderr)

        def on_end(self, _: object) -> None: ...

    event.register("numba:compile", Listener())


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def print_fields(fields: dict[str, Any]) -> None:
    print_rows(list(fields.items()))


def print_rows(rows: list[tuple[str, Any]]) -> None:
    print(table_text(rows))


def print_findings(findings: "Findings", *, as_json: bool) -> None:
    if as_json:
        print_json(findings.as_json())
    else:
        print(*map(table_text, findings.as_tables()), sep="\n\n")
