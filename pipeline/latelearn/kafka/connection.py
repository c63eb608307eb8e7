"""How to reach a cluster. Light enough for `--help`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from latelearn.core.errors import SettingsError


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
