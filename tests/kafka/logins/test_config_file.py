"""`--kafka-config`, on files as providers hand them out and as users save them."""

import logging

import pytest

from latelearn.errors import SettingsError
from latelearn.kafka.clients.config import consumer_config, producer_config
from latelearn.kafka.clients.login import client_config
from latelearn.kafka.connection import Connection

SECRET = "s3/cr+t=="
CLEAN = f"""\
bootstrap.servers=one.test:9092,two.test:9092
security.protocol=SASL_SSL
sasl.mechanisms=PLAIN
sasl.username=KEY
sasl.password={SECRET}
"""
SETTINGS = {
    "bootstrap.servers": "one.test:9092,two.test:9092",
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "PLAIN",
    "sasl.username": "KEY",
    "sasl.password": SECRET,
}
JAVA = f"""\
! written by a Java program
bootstrap.servers=one.test\\:9092,\\
    two.test\\:9092
security.protocol: SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    username='KEY' \\
    password="{SECRET}";
key.serializer=org.apache.kafka.common.serialization.StringSerializer
acks=all
"""
REGISTRY_TEMPLATE = """\
schema.registry.url=https://{{ SR_ENDPOINT }}
basic.auth.credentials.source=USER_INFO
basic.auth.user.info={{ SR_API_KEY }}:{{ SR_API_SECRET }}
"""


@pytest.fixture
def connect(tmp_path):
    def with_file(text, encoding="utf-8", **flags):
        (path := tmp_path / "client.properties").write_bytes(text.encode(encoding))
        return Connection(kafka_config=path, **flags)

    return with_file


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n\n  ").replace("servers=", "servers = ").strip(),
        "# Required\n[default]\n" + CLEAN.replace("SASL_SSL", "sasl_ssl"),
        CLEAN.replace("bootstrap.servers", "metadata.broker.list"),
        CLEAN + "session.timeout.ms=45000\nclient.rack=\nenable.auto.commit=False\n",
        CLEAN + REGISTRY_TEMPLATE,
        JAVA,
        JAVA.replace("\n", "\r\n"),
    ],
)
def test_each_way_of_saving_it_gives_the_same_settings(connect, text):
    connection = connect(text)
    assert connection.client_settings() == SETTINGS
    assert connection.registry_config() is None
    assert SECRET not in repr(vars(connection) | {"": connection})


def test_it_reaches_every_client_and_flags_come_first(connect):
    text = CLEAN.replace(SECRET, "{{ CLUSTER_API_SECRET }}") + "client.id=mine\n"
    connection = connect(text, bootstrap_servers="127.0.0.1:9092", sasl_password="other")
    changes = {"bootstrap.servers": "127.0.0.1:9092", "sasl.password": "other", "client.id": "mine"}
    for config in (producer_config(connection), consumer_config(connection, "group")):
        assert config.items() >= (SETTINGS | changes).items()


def test_a_backslash_is_an_escape_only_in_a_java_file(connect):
    plain = connect(CLEAN.replace(SECRET, "a\\n#b\\") + "client.id=x\n")
    java = connect(JAVA.replace(SECRET, 'a\\\\"\\u00e9 #b'))
    assert plain.client_settings()["sasl.password"] == "a\\n#b\\"
    assert java.client_settings()["sasl.password"] == 'a"é #b'


def test_settings_that_are_not_used_are_named_once(connect, caplog):
    connection = connect(JAVA + "session.timeout.ms=45000\n")
    with caplog.at_level(logging.WARNING):
        configs = [client_config(connection) for _ in range(2)]
    assert "session.timeout.ms" not in configs[0]
    (message,) = caplog.messages
    assert message.endswith("key.serializer, session.timeout.ms")


@pytest.mark.parametrize(
    "line",
    [
        "acks=1",
        "request.required.acks=0",
        "enable.idempotence=false",
        "transactional.id=mine",
        "partitioner=random",
        "isolation.level=read_uncommitted",
        "enable.auto.commit=true",
        "auto.offset.reset=latest",
        "group.id=python-group-1",
        "group.instance.id=a",
        "partition.assignment.strategy=roundrobin",
        "allow.auto.create.topics=true",
    ],
)
def test_a_setting_that_would_break_a_guarantee_is_refused_by_name(connect, line):
    with pytest.raises(SettingsError, match=rf"client.properties: {line.split('=')[0]} must be"):
        connect(CLEAN + line)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(SECRET, f"\n{SECRET}"), "line 6 is not a setting"),
        (CLEAN.replace(SECRET, f'"{SECRET}"'), "quotes around sasl.password"),
        (CLEAN.replace(SECRET, f"{SECRET} # ours"), "comment after sasl.password"),
        (CLEAN.replace(SECRET, "<API secret>"), "sasl.password .* placeholder"),
        (CLEAN.replace("SASL_SSL", "TLS"), "security.protocol must be one of"),
        (CLEAN.replace("PLAIN", "GSSAPI"), "sasl.mechanism must be one of"),
        (CLEAN.replace("PLAIN", "OAUTHBEARER"), "needs sasl.oauthbearer.token.endpoint.url"),
        (CLEAN.replace("SASL_SSL", "SSL"), "a login needs --security-protocol"),
        (CLEAN + "ssl.ca.location=absent.pem", "there is no file absent.pem"),
        (f'{{"sasl.password": "{SECRET}"}}', "line 1 is not a setting"),
        (JAVA.replace("'KEY' \\", "'KEY'"), "must end in a backslash"),
        (JAVA.replace(f'{SECRET}"', SECRET), "sasl.jaas.config is not like"),
        (JAVA.replace("plain.Plain", "Krb5"), "Krb5LoginModule"),
        (JAVA + "ssl.truststore.location=trust.jks", "keytool -list -rfc"),
        (JAVA + "ssl.keystore.location=own.jks", "keytool -importkeystore"),
        (JAVA + "sasl.login.callback.handler.class=com.example.Ours", "is Java code"),
        ("#" * (2 << 20), "over 1 MiB"),
    ],
    ids=range(17),
)
def test_a_file_that_cannot_be_used_names_the_cause_and_no_secret(connect, text, cause):
    with pytest.raises(SettingsError, match=cause) as refusal:
        connect(text)
    assert "s3" not in str(refusal.value).rpartition(".properties")[2]


def test_a_file_that_cannot_be_read_says_why(connect, tmp_path):
    with pytest.raises(SettingsError, match="not UTF-8"):
        connect(CLEAN, "utf-16")
    with pytest.raises(SettingsError, match=r"absent: cannot read it: No such file"):
        Connection(kafka_config=tmp_path / "absent")


def test_javas_oauth_login_becomes_oidc(connect):
    package = "org.apache.kafka.common.security.oauthbearer"
    connection = connect(f"""
        security.protocol=SASL_SSL
        sasl.mechanism=OAUTHBEARER
        sasl.oauthbearer.token.endpoint.url=https://login.test/token
        sasl.login.callback.handler.class={package}.OAuthBearerLoginCallbackHandler
        sasl.jaas.config= \\
          {package}.OAuthBearerLoginModule required clientId='id' scope='a b' \\
          clientSecret='{SECRET}' extension_logicalCluster='lkc' extension_identityPoolId='pool';
    """)
    settings = connection.client_settings()
    assert {
        k.removeprefix("sasl.oauthbearer."): v for k, v in settings.items() if "oauth" in k
    } == {
        "method": "oidc",
        "token.endpoint.url": "https://login.test/token",
        "client.id": "id",
        "client.secret": SECRET,
        "scope": "a b",
        "extensions": "logicalCluster=lkc,identityPoolId=pool",
    }


def test_the_registrys_lines_go_to_its_client_alone(connect):
    text = CLEAN + REGISTRY_TEMPLATE.replace("{{ SR_ENDPOINT }}", "registry.test")
    connection = connect(text, schema_registry_user_info="user:word")
    assert connection.client_settings() == SETTINGS
    assert connection.registry_config() == {
        "url": "https://registry.test",
        "basic.auth.user.info": "user:word",
    }
    with pytest.raises(SettingsError, match=r"basic\.auth\.user\.info .* placeholder"):
        connect(text).registry_config()
