"""How to reach a cluster and its schema registry. Light enough for `--help`."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from latelearn.errors import SettingsError
from latelearn.kafka.config_file import ConfigFile, java

Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_DEFAULTS = {
    "bootstrap.servers": "127.0.0.1:9092",
    "security.protocol": "PLAINTEXT",
    "sasl.mechanism": "PLAIN",
}
_TLS_FILES = [f"ssl.{kind}.location" for kind in ("ca", "certificate", "key", "keystore")]
_TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
# As in a provider's template: {{ CLUSTER_API_KEY }}, <password>, ${SECRET}.
_PLACEHOLDER = re.compile(r"(\{\{ ?\w+ ?\}\}|<[\w -]+>|\$\{[\w:/.-]+\})(:.*)?")


@dataclass(frozen=True, kw_only=True)
class Connection:
    """One set of settings for every client. A flag comes before the file's line for the same."""

    kafka_config: Path | None = None
    """A file of librdkafka's or Java's client properties, as a provider hands out."""
    bootstrap_servers: str = ""
    """Brokers to contact first, as host:port, separated by commas. By default 127.0.0.1:9092."""
    security_protocol: Protocol | None = None
    """Whether to use TLS, a login, or both. By default PLAINTEXT."""
    sasl_mechanism: Mechanism | None = None
    """How to log in. By default PLAIN."""
    sasl_username: str | None = None
    """The user to log in as, or the client id for OAUTHBEARER."""
    sasl_password: str | None = field(default=None, repr=False)
    """Or the client secret. Prefer the environment variable: others can see a command line."""
    ssl_ca_file: Path | None = None
    """PEM certificates to trust in place of the system's."""
    ssl_cert_file: Path | None = None
    """This client's PEM certificate, for mutual TLS."""
    ssl_key_file: Path | None = None
    """The PEM key of that certificate."""
    ssl_key_password: str | None = field(default=None, repr=False)
    """The key's password. Prefer the environment variable."""
    schema_registry_url: str | None = field(default=None, repr=False)  # it may hold a login
    """Read records in Confluent's wire format, with the schemas from this registry."""
    schema_registry_user_info: str | None = field(default=None, repr=False)
    """The registry's login, as USER:PASSWORD. Prefer the environment variable."""
    schema_registry_ca_file: Path | None = None
    """PEM certificates to trust for the registry."""
    schema_registry_cert_file: Path | None = None
    """This client's PEM certificate, for mutual TLS with the registry."""
    schema_registry_key_file: Path | None = None
    """The PEM key of that certificate."""

    def __post_init__(self) -> None:
        file = self.config_file
        for name, default in _DEFAULTS.items():
            flag = name.replace(".", "_")
            value = getattr(self, flag) or file.client.get(name, default)
            object.__setattr__(self, flag, value if flag == "bootstrap_servers" else value.upper())
        if self.security_protocol not in get_args(Protocol):
            raise SettingsError(f"security.protocol must be one of {', '.join(get_args(Protocol))}")
        if self.uses_sasl and self.sasl_mechanism not in get_args(Mechanism):
            raise SettingsError(f"sasl.mechanism must be one of {', '.join(get_args(Mechanism))}")
        settings = self.client_settings()
        _check_filled_in(settings, file.client)
        self._check_login(settings)
        if not self.uses_tls and any(name in settings for name in _TLS_FILES):
            raise SettingsError("certificates need --security-protocol SSL or SASL_SSL")
        _check_files(settings)

    @cached_property
    def config_file(self) -> ConfigFile:
        """Read once, since it may be a pipe from a store of secrets."""
        return ConfigFile.read(self.kafka_config) if self.kafka_config else ConfigFile()

    @property
    def uses_sasl(self) -> bool:
        return str(self.security_protocol).startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return str(self.security_protocol).endswith("SSL")

    def client_settings(self) -> dict[str, str]:
        """By librdkafka's names. They hold secrets."""
        is_oauth = self.sasl_mechanism == "OAUTHBEARER"
        flags = {
            "bootstrap.servers": self.bootstrap_servers,
            "security.protocol": self.security_protocol,
            "sasl.mechanism": self.sasl_mechanism if self.uses_sasl else None,
            "sasl.oauthbearer.client.id" if is_oauth else "sasl.username": self.sasl_username,
            "sasl.oauthbearer.client.secret" if is_oauth else "sasl.password": self.sasl_password,
            "ssl.ca.location": self.ssl_ca_file,
            "ssl.certificate.location": self.ssl_cert_file,
            "ssl.key.location": self.ssl_key_file,
            "ssl.key.password": self.ssl_key_password,
        }
        implied = (
            {"sasl.oauthbearer.method": "oidc"} if _TOKEN_URL in self.config_file.client else {}
        )
        return implied | self.config_file.client | _given(flags)

    def registry_config(self) -> dict[str, str] | None:
        """For `SchemaRegistryClient`, or None if there is no registry. It holds secrets."""
        flags = {
            "url": self.schema_registry_url,
            "basic.auth.user.info": self.schema_registry_user_info,
            "ssl.ca.location": self.schema_registry_ca_file,
            "ssl.certificate.location": self.schema_registry_cert_file,
            "ssl.key.location": self.schema_registry_key_file,
        }
        if not self._has_registry:
            if _given(flags):
                raise SettingsError("the registry's other flags need --schema-registry-url")
            return None
        from_file = _given(self.config_file.registry)
        settings = java.for_registry(from_file, self.client_settings()) | _given(flags)
        _check_filled_in(settings, self.config_file.registry)
        _check_files(settings)
        return settings

    def unused_settings(self) -> tuple[str, ...]:
        """Those of the file that have no effect, by name."""
        file, is_oauth = self.config_file, self.sasl_mechanism == "OAUTHBEARER"
        applies = {"ssl.": self.uses_tls, "sasl.": self.uses_sasl, "sasl.oauthbearer.": is_oauth}
        applies |= dict.fromkeys(("sasl.username", "sasl.password"), not is_oauth)
        prefixes = tuple(prefix for prefix, does in applies.items() if not does)
        names = [name for name in file.client if name.startswith(prefixes)]
        if not self._has_registry and "url" not in file.registry:
            names += [f"{name} (there is no schema.registry.url)" for name in file.registry]
        return (*file.unused, *names)

    @property
    def _has_registry(self) -> bool:
        """A provider's template has its lines even for those who have none."""
        url = self.schema_registry_url or self.config_file.registry.get("url")
        return bool(url and not _PLACEHOLDER.search(url))

    def _check_login(self, settings: dict[str, str]) -> None:
        login = [settings.get(name) for name in ("sasl.username", "sasl.password")]
        if not self.uses_sasl:
            if any(login) or self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
                raise SettingsError("a login needs --security-protocol SASL_SSL or SASL_PLAINTEXT")
        elif self.sasl_mechanism == "OAUTHBEARER":
            if not any(name.startswith("sasl.oauthbearer.") for name in self.config_file.client):
                raise SettingsError(f"OAUTHBEARER needs {_TOKEN_URL} in --kafka-config")
        elif self.sasl_mechanism == "AWS_MSK_IAM":
            if not self.uses_tls:
                raise SettingsError("AWS_MSK_IAM needs --security-protocol SASL_SSL")
        elif not all(login):
            raise SettingsError(
                f"{self.security_protocol} needs --sasl-username and --sasl-password"
            )


def _given(settings: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items() if value}


def _check_filled_in(settings: dict[str, str], from_file: dict[str, str]) -> None:
    for name, value in from_file.items():
        if settings.get(name) == value and _PLACEHOLDER.fullmatch(value):
            raise SettingsError(f"{name} in --kafka-config is still a placeholder: fill it in")


def _check_files(settings: dict[str, str]) -> None:
    for path in filter(None, map(settings.get, _TLS_FILES)):
        if path != "probe" and not Path(path).exists():  # librdkafka's word for the system's
            raise SettingsError(f"there is no file {path}")
