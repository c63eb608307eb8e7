"""The settings that every client shares: where the cluster is, and how to log in."""

import logging
from typing import Any

from latelearn.kafka.connection import Connection

_library_log = logging.getLogger("librdkafka")


def client_config(connection: Connection) -> dict[str, Any]:
    config = {
        "bootstrap.servers": connection.bootstrap_servers,
        "client.id": "latelearn",
        "security.protocol": connection.security_protocol,
        "sasl.mechanism": connection.sasl_mechanism if connection.uses_sasl else None,
        "sasl.username": connection.sasl_username,
        "sasl.password": connection.sasl_password,
        "ssl.ca.location": connection.ssl_ca_file,
        "ssl.certificate.location": connection.ssl_cert_file,
        "ssl.key.location": connection.ssl_key_file,
        "ssl.key.password": connection.ssl_key_password,
        "reconnect.backoff.max.ms": 1000,
        "enable.metrics.push": "false",
    }
    given = {name: str(value) for name, value in config.items() if value is not None}
    return given | {"logger": _library_log}
