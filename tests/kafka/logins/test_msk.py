"""MSK's IAM login. No client is made, and Python cannot open a socket or look up a name."""

import base64
import os
import socket
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from latelearn.errors import SettingsError
from latelearn.kafka.clients import login
from latelearn.kafka.connection import Connection

SIGNER = "aws_msk_iam_sasl_signer.MSKAuthTokenProvider"


@pytest.fixture(autouse=True)
def made_up_credentials(monkeypatch):
    def refuse(*arguments, **_):
        pytest.fail(f"the network was asked for {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "MADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)
    login._msk_signer.cache_clear()


def config_for(servers):
    flags = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    return login.client_config(Connection(bootstrap_servers=servers, **flags))


@pytest.mark.parametrize(
    ("servers", "region"),
    [
        ("b-1.name.c2.kafka.eu-west-1.amazonaws.com.invalid:9098", "eu-west-1"),
        ("boot-a.c1.kafka-serverless.ap-south-1.amazonaws.com.invalid:9098", "ap-south-1"),
        ("kafka.invalid:9098", "us-west-2"),
    ],
)
def test_the_token_is_signed_for_the_clusters_region(monkeypatch, servers, region):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    config = config_for(servers)
    token, expiry = config["oauth_cb"](None)
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    key, _, signed_for, service, _ = query["X-Amz-Credential"][0].split("/")
    assert (key, signed_for, service) == ("MADEUP", region, "kafka-cluster")
    assert config["sasl.mechanism"] == "OAUTHBEARER"
    assert 0 < expiry - time.time() <= 900


def test_the_file_that_aws_hands_out_asks_for_it(tmp_path):
    (path := tmp_path / "client.properties").write_text(
        "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n"
        "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;\n"
        "sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n"
    )
    assert Connection(kafka_config=path).client_settings() == {
        "bootstrap.servers": "127.0.0.1:9092",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "AWS_MSK_IAM",
    }


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(SettingsError, match="set AWS_REGION"):
        config_for("kafka.invalid:9098")
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    monkeypatch.setattr(f"{SIGNER}.__load_default_credentials__", lambda: None)
    with pytest.raises(SettingsError, match="finds no AWS credentials"):
        config_for("kafka.invalid:9098")
    monkeypatch.setitem(sys.modules, SIGNER, None)
    with pytest.raises(SettingsError, match="msk extra"):
        config_for("kafka.invalid:9098")
