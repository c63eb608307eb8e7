"""How a worker runs. Light enough for `--help`."""

import math
from dataclasses import dataclass

from latelearn.core.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class Operation:
    """Unlike a model's settings, these are not stored, and may differ from start to start."""

    exactly_once: bool = False
    """Publish predictions with the checkpoint, so that read_committed readers see each once."""
    checkpoint_interval: float | None = None
    """Seconds between checkpoints. By default 5, or 1 with --exactly-once."""
    max_idle: float = 0.0
    """Seconds that rows may wait, once for each silence, for labels that run behind."""
    session_timeout: float = 10.0
    """Seconds without a heartbeat before other workers take this one's partitions."""
    metrics_host: str = "127.0.0.1"
    """Where /metrics, /healthz and /readyz listen."""
    metrics_port: int = 8000
    """Their port. 0 picks a free one."""
    change_settings: bool = False
    """Let the flags for waiting and for record fields replace those in the checkpoint."""
    skip_lost_input: bool = False
    """Go on from the earliest record, if the input no longer has the checkpoint's offsets."""

    def __post_init__(self) -> None:
        if self.checkpoint_interval is not None and not 0 < self.checkpoint_interval < math.inf:
            raise SettingsError("--checkpoint-interval must be a number above 0")
        if not self.max_idle >= 0:
            raise SettingsError("--max-idle must be 0 or more")
        if not 1 <= self.session_timeout <= 300:
            raise SettingsError("--session-timeout must be from 1 to 300 seconds")

    @property
    def checkpoint_seconds(self) -> float:
        return self.checkpoint_interval or (1.0 if self.exactly_once else 5.0)
