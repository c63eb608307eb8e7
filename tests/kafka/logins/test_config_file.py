"""`--kafka-config`, on files as providers hand them out and as users save them."""

import logging

import certifi
import pytest

from latelearn.errors import SettingsError
from latelearn.formats.registry import open_registry
from latelearn.kafka.clients.config import check_tuning, consumer_config, producer_config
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
        (JAVA + "max.request.size=1MB", "max.request.size must be a number of bytes"),
        ("#" * (2 << 20), "over 1 MiB"),
    ],
    ids=range(18),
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


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (JAVA + "delivery.timeout.ms=120000", "delivery.timeout.ms"),
        (JAVA + "send.buffer.bytes=131072", "send.buffer.bytes"),
        (f"[live]\n{CLEAN}[trial]\nmetadata.broker.list=three.test", "broker.list (all but the"),
        (CLEAN + "sasl.oauthbearer.scope=kafka", "sasl.oauthbearer.scope"),
        ("sasl.mechanism=SCRAM-SHA-512\nssl.ca.pem=text", "sasl.mechanism, ssl.ca.pem"),
        (CLEAN + "basic.auth.user.info=a:b", "user.info (there is no schema.registry.url)"),
        (CLEAN + "schema.registry.ssl.endpoint.identification.algorithm=", "identification"),
    ],
    ids=range(7),
)
def test_a_setting_that_has_no_effect_is_named_and_stops_no_client(connect, caplog, text, named):
    check_tuning(connect(text))
    assert named in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "line", ["max.in.flight.requests.per.connection=10", "retries=0", "fetch.max.bytes=1000"]
)
def test_tuning_that_librdkafka_would_refuse_later_is_refused_at_once(connect, line):
    with pytest.raises(SettingsError, match=rf"client.properties: .*{line[:7]}"):
        check_tuning(connect(CLEAN + line))


REGISTRY = "schema.registry.url=https://registry.test\n"


def test_the_registry_gets_its_truststore_and_inherits_the_brokers_login(connect):
    lines = f"""
        schema.registry.ssl.truststore.location={certifi.where()}
        schema.registry.ssl.truststore.type=PEM
        basic.auth.credentials.source=SASL_INHERIT
    """
    settings = connect(JAVA + REGISTRY + lines, sasl_password="other").registry_config()
    assert settings == {
        "url": "https://registry.test",
        "ssl.ca.location": certifi.where(),
        "basic.auth.user.info": "KEY:other",
    }
    assert open_registry(settings)


def test_the_registry_inherits_the_brokers_oauth_login(connect):
    lines = """
        security.protocol=SASL_SSL
        sasl.mechanism=OAUTHBEARER
        sasl.oauthbearer.token.endpoint.url=https://login.test/token
        sasl.jaas.config=OAuthBearerLoginModule required clientId='id' clientSecret='word' \\
          scope='kafka' extension_identityPoolId='pool';
        bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT
        bearer.auth.logical.cluster=lsrc
        bearer.auth.scope=schemas
    """
    assert {
        name.removeprefix("bearer.auth."): value
        for name, value in connect(REGISTRY + lines).registry_config().items()
    } == {
        "url": "https://registry.test",
        "credentials.source": "OAUTHBEARER",
        "issuer.endpoint.url": "https://login.test/token",
        "client.id": "id",
        "client.secret": "word",
        "scope": "schemas",
        "logical.cluster": "lsrc",
        "identity.pool.id": "pool",
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("schema.registry.ssl.truststore.location=a.jks", "as schema.registry.ssl.ca.location"),
        ("schema.registry.ssl.keystore.location=a.p12", "openssl pkcs12"),
        ("basic.auth.credentials.source=SASL_INHERIT", "needs a user and a password"),
        ("basic.auth.credentials.source=VAULT", "must be USER_INFO"),
    ],
)
def test_a_registrys_setting_that_cannot_be_followed_is_refused(connect, line, cause):
    with pytest.raises(SettingsError, match=cause):
        connect(REGISTRY + line).registry_config()
