"""How a worker runs. Light enough for `--help`."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from latelearn.errors import SettingsError


def parse_time(text: str) -> float | None:
    """An ISO 8601 time in Unix seconds, or None if it is not one. Without a zone it is UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def start_time(start_from: str) -> float:
    ends = {"earliest": -math.inf, "latest": math.inf}
    if (time := ends.get(start_from.lower()) or parse_time(start_from)) is None:
        raise SettingsError(
            "--start-from must be earliest, latest or a time such as 2026-03-01T12:00Z, "
            f"not {start_from!r}"
        )
    return time


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """Apart from `models` these are not stored, and may differ from start to start."""

    models: int | None = None
    """How many models share the partitions, to use more than one core. 1 for a new stream."""
    exactly_once: bool = False
    """Publish predictions with the checkpoint, so that read_committed readers see each once."""
    checkpoint_interval: float | None = None
    """Seconds between checkpoints. By default 5 to 600, or 1 with --exactly-once."""
    start_from: str = "earliest"
    """Where a new stream begins: earliest, latest, or an ISO 8601 time."""
    version_interval: float = 6 * 3600.0
    """Seconds between the versions of the model that are kept for a rollback."""
    keep_versions: int = 40
    """How many versions each model keeps."""
    reasons: int = 0
    """Give this many reasons in each prediction of the positive class."""
    predictions_format: Literal["json", "avro"] = "json"
    """Avro needs --schema-registry-url."""
    max_idle: float = 0.0
    """Seconds that rows may wait, once for each silence, for a partition that has no record."""
    session_timeout: float = 10.0
    """Seconds without a heartbeat before other workers take this one's models."""
    metrics_host: str = "127.0.0.1"
    """Where /metrics, /healthz and /readyz listen."""
    metrics_port: int = 8000
    """Their port. 0 picks a free one."""
    change_settings: bool = False
    """Let --models, and the flags for waiting and for record fields, replace the stored ones."""
    skip_lost_input: bool = False
    """Go on from the earliest record, if the input no longer has the checkpoint's offsets."""

    def __post_init__(self) -> None:
        if self.models is not None and self.models < 1:
            raise SettingsError("--models must be at least 1")
        if self.checkpoint_interval is not None and not 0 < self.checkpoint_interval < math.inf:
            raise SettingsError("--checkpoint-interval must be a number above 0")
        start_time(self.start_from)
        if not 1 <= self.version_interval < math.inf:
            raise SettingsError("--version-interval must be at least 1 second")
        if not 2 <= self.keep_versions <= 1000:
            raise SettingsError("--keep-versions must be from 2 to 1000")
        if self.reasons < 0:
            raise SettingsError("--reasons must be 0 or more")
        if not self.max_idle >= 0:
            raise SettingsError("--max-idle must be 0 or more")
        if not 1 <= self.session_timeout <= 300:
            raise SettingsError("--session-timeout must be from 1 to 300 seconds")


@dataclass(frozen=True, kw_only=True)
class RouteSettings:
    """How `route` runs."""

    key_field: str | None = None
    """Key the copies by this field of rows and labels, such as a customer, and not by id."""
    keep_key: bool = False
    """Keep each record's own Kafka key. With --key-field, where a record lacks that field."""
    start_from: str = "earliest"
    """Where the very first run begins: earliest, latest, or an ISO 8601 time."""
    skip_lost_input: bool = False
    """Go on from the earliest record, if some were deleted before they were copied."""
    metrics_host: str = "127.0.0.1"
    """Where /metrics, /healthz and /readyz listen."""
    metrics_port: int | None = None
    """Their port. 0 picks a free one. By default nothing listens."""

    def __post_init__(self) -> None:
        start_time(self.start_from)
