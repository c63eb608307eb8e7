"""How `serve` listens, and its limits. Light enough for `--help`."""

from dataclasses import dataclass, field

from latelearn.errors import SettingsError

MAX_BODY_BYTES = 4 << 20
MAX_BYTES_IN_FLIGHT = 64 << 20  # of all the bodies that are arriving or being answered
SMALL_BODY_BYTES = 16 << 10  # up to which a body is let in all the same
MAX_ROWS = 1000
MAX_REASONS = 100
REQUEST_SECONDS = 10.0  # to send the body, and as long again to answer it
IDLE_SECONDS = 620.0  # longer than load balancers keep a connection, so that they close it first


@dataclass(frozen=True, kw_only=True)
class Listening:
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = 8080
    """The port for predictions, health checks and metrics. 0 picks a free one."""
    token: str | None = field(default=None, repr=False)
    """The bearer token that callers must send. Prefer the environment variable."""

    def __post_init__(self) -> None:
        if self.token is not None and not self.token.strip():
            raise SettingsError("--token is empty: give it a value, or leave it out")
