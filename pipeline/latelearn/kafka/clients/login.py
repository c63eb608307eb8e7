"""The settings that every client shares: where the cluster is, and how to log in."""

import logging
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from latelearn.errors import SettingsError
from latelearn.kafka.connection import Connection

_log = logging.getLogger(__name__)
_library_log = logging.getLogger("librdkafka")
_DEFAULTS = {
    "client.id": "latelearn",
    "reconnect.backoff.max.ms": "1000",
    "enable.metrics.push": "false",
}
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def client_config(connection: Connection) -> dict[str, Any]:
    """Put mere tuning before these, so that the user's file can change it, and the rest after."""
    config: dict[str, Any] = _DEFAULTS | connection.client_settings()
    if unused := connection.unused_settings():
        _report_unused(connection.kafka_config, unused)
    if "debug" in config:
        _library_log.setLevel(logging.DEBUG)
    if connection.sasl_mechanism == "AWS_MSK_IAM":
        signer = _msk_signer(_msk_region(connection.bootstrap_servers))
        config |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": signer}
    return config | {"logger": _library_log}


@cache
def _report_unused(path: Path, names: tuple[str, ...]) -> None:
    _log.warning("%s: these settings are not used: %s", path, ", ".join(names))


def _msk_region(servers: str) -> str:
    host = _MSK_HOST.search(servers)
    region = host[1] if host else os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not region:
        raise SettingsError("the brokers' names do not tell the cluster's region: set AWS_REGION")
    return region


@cache
def _msk_signer(region: str) -> Callable[[str], tuple[str, float]]:
    """What librdkafka calls for a token, at the start and before each one expires."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise SettingsError("AWS_MSK_IAM needs latelearn's msk extra: install that") from None

    def sign(_: str) -> tuple[str, float]:
        token, expiry_ms = generate_auth_token(region)
        return token, expiry_ms / 1000

    try:
        sign("")  # a client would only say, ten seconds later, that it has no token
    except AttributeError:  # how the signer fails when there are none
        raise SettingsError("AWS_MSK_IAM finds no AWS credentials") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise SettingsError(f"AWS_MSK_IAM cannot use the AWS credentials: {error}") from None
    return sign
