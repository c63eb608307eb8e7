"""How to reach a cluster, and what a stream's topics are called. Light enough for `--help`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from latelearn.errors import SettingsError

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True, kw_only=True)
class Connection:
    """One set of settings for every client."""

    bootstrap_servers: str = "127.0.0.1:9092"
    """Brokers to contact first, as host:port, separated by commas."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """Whether to use TLS, a login, or both."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How to log in."""
    sasl_username: str | None = None
    """The user to log in as."""
    sasl_password: str | None = field(default=None, repr=False)
    """Prefer the environment variable: other users can see a command line."""
    ssl_ca_file: Path | None = None
    """PEM certificates to trust in place of the system's."""
    ssl_cert_file: Path | None = None
    """This client's PEM certificate, for mutual TLS."""
    ssl_key_file: Path | None = None
    """The PEM key of that certificate."""
    ssl_key_password: str | None = field(default=None, repr=False)
    """The key's password. Prefer the environment variable."""

    def __post_init__(self) -> None:
        files = [f for f in (self.ssl_ca_file, self.ssl_cert_file, self.ssl_key_file) if f]
        if self.uses_sasl and not (self.sasl_username and self.sasl_password):
            raise SettingsError(
                f"{self.security_protocol} needs --sasl-username and --sasl-password"
            )
        if not self.uses_sasl and (self.sasl_username or self.sasl_password):
            raise SettingsError("a login needs --security-protocol SASL_SSL or SASL_PLAINTEXT")
        if files and not self.uses_tls:
            raise SettingsError("certificates need --security-protocol SSL or SASL_SSL")
        for file in files:
            if not file.is_file():
                raise SettingsError(f"there is no file {file}")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")


@dataclass(frozen=True, kw_only=True)
class Topics:
    """The topics of one stream."""

    stream: str = "latelearn"
    """Names the topics, the workers' consumer group and the metrics."""
    features_topic: str | None = None
    """In place of STREAM.features."""
    labels_topic: str | None = None
    """In place of STREAM.labels."""
    predictions_topic: str | None = None
    """In place of STREAM.predictions."""
    dead_letters_topic: str | None = None
    """In place of STREAM.dead-letters."""
    checkpoints_topic: str | None = None
    """In place of STREAM.checkpoints."""

    def __post_init__(self) -> None:
        names = [self.features, self.labels, self.predictions, self.dead_letters, self.checkpoints]
        for name in (self.stream, *names):
            if not _TOPIC_NAME.fullmatch(name):
                raise SettingsError(f"{name!r} must be 1 to 249 letters, digits, '.', '_' or '-'")
        if len(set(names)) < len(names):
            raise SettingsError("the five topics of a stream must differ")

    @property
    def features(self) -> str:
        return self.features_topic or f"{self.stream}.features"

    @property
    def labels(self) -> str:
        return self.labels_topic or f"{self.stream}.labels"

    @property
    def predictions(self) -> str:
        return self.predictions_topic or f"{self.stream}.predictions"

    @property
    def dead_letters(self) -> str:
        return self.dead_letters_topic or f"{self.stream}.dead-letters"

    @property
    def checkpoints(self) -> str:
        return self.checkpoints_topic or f"{self.stream}.checkpoints"

    @property
    def group(self) -> str:
        return f"{self.stream}.workers"
