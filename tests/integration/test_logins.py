"""Mutual TLS and OAUTHBEARER, on one real broker with a listener for each."""

import json
import re
import subprocess
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from latelearn.kafka.clients import login
from latelearn.kafka.clients.admin import connect
from latelearn.kafka.connection import Connection
from latelearn.local_broker.broker import LocalKafka, free_port
from tests.integration.harness import WorkerProcess, latelearn, wait_for

SECRET = "correct-horse"
TOKEN_SECONDS = 10
_OAUTH = "org.apache.kafka.common.security.oauthbearer"


def _encoded(data):
    return urlsafe_b64encode(data).rstrip(b"=").decode()


class Issuer(ThreadingHTTPServer):
    """Stands in for an identity provider: signed, short-lived tokens for one client."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _TokenRequest)
        self.key, self.tokens = rsa.generate_private_key(65537, 2048), []

    def key_set(self):
        modulus = _encoded(self.key.public_key().public_numbers().n.to_bytes(256))
        return json.dumps({"keys": [{"kty": "RSA", "kid": "k", "e": "AQAB", "n": modulus}]})

    def token(self):
        now = int(time.time())
        claims = {"sub": "tester", "iss": "us", "aud": "kafka", "iat": now}
        parts = ({"alg": "RS256", "kid": "k"}, claims | {"exp": now + TOKEN_SECONDS})
        text = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = self.key.sign(text.encode(), padding.PKCS1v15(), SHA256())
        self.tokens.append(f"{text}.{_encoded(signature)}")
        return self.tokens[-1]


class _TokenRequest(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        is_known = b64decode(self.headers["Authorization"][6:]) == f"tester:{SECRET}".encode()
        answer = {"access_token": self.server.token()} if is_known else {"error": "invalid_client"}
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_): ...


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def _make_keys(folder):
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj"
    own = "-keyout {0}.key -out {0}.pem -addext subjectAltName=IP:127.0.0.1"
    for command in (
        f"{new} /CN=broker {own.format('broker')} -nodes",
        f"{new} /CN=client {own.format('client')} -passout pass:{SECRET}",
        f"pkcs12 -export -in client.pem -inkey client.key -passin pass:{SECRET} "
        f"-out client.p12 -passout pass:{SECRET}",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    both = (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    (folder / "broker.both").write_text(both)


@pytest.fixture(scope="module")
def files(tmp_path_factory, issuer):
    """The text of a properties file for each way to log in, while the broker runs."""
    folder = tmp_path_factory.mktemp("logins")
    _make_keys(folder)
    (key_set := folder / "keys.json").write_text(issuer.key_set())
    mutual, oauth, inside, controller = (f"127.0.0.1:{free_port()}" for _ in range(4))
    listeners = f"MUTUAL://{mutual},OAUTH://{oauth},INSIDE://{inside}"
    protocols = "MUTUAL:SSL,OAUTH:SASL_SSL,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"
    bearer = "listener.name.oauth.oauthbearer"
    properties = {
        "listeners": f"{listeners},CONTROLLER://{controller}",
        "advertised.listeners": listeners,
        "controller.quorum.voters": f"1@{controller}",
        "inter.broker.listener.name": "INSIDE",
        "listener.security.protocol.map": protocols,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "client.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.jwks.endpoint.url": key_set.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "us",
        "sasl.oauthbearer.clock.skew.seconds": "0",
        "connections.max.reauth.ms": "3600000",  # so that a connection ends with its token
        f"{bearer}.sasl.jaas.config": f"{_OAUTH}.OAuthBearerLoginModule required;",
        f"{bearer}.sasl.server.callback.handler.class": (
            f"{_OAUTH}.OAuthBearerValidatorCallbackHandler"
        ),
    }
    trust = f"ssl.ca.location={folder}/broker.pem\n"
    anonymous = f"bootstrap.servers={mutual}\nsecurity.protocol=SSL\n{trust}"
    with pytest.MonkeyPatch.context() as patch:
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set.as_uri()}"
        patch.setenv("JDK_JAVA_OPTIONS", allowed)
        with LocalKafka(folder, properties=properties, disposable=True):
            yield {
                "anonymous": anonymous,
                "pem": f"""{anonymous}
                    ssl.certificate.location={folder}/client.pem
                    ssl.key.location={folder}/client.key
                    ssl.key.password={SECRET}""",
                "java": f"""{anonymous.replace("ssl.ca.", "ssl.truststore.")}
                    ssl.truststore.type=PEM
                    ssl.keystore.type=PKCS12
                    ssl.keystore.location={folder}/client.p12
                    ssl.keystore.password={SECRET}
                    ssl.key.password={SECRET}""",
                "oidc": f"""bootstrap.servers={oauth}\n{trust}
                    security.protocol=SASL_SSL
                    sasl.mechanisms=OAUTHBEARER
                    sasl.oauthbearer.method=oidc
                    sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:{issuer.server_port}/token
                    sasl.oauthbearer.client.id=tester
                    sasl.oauthbearer.client.secret={SECRET}""",
                "msk": f"""bootstrap.servers={oauth}\n{trust}
                    security.protocol=SASL_SSL
                    sasl.mechanism=AWS_MSK_IAM""",
            }


def _saved(folder, text):
    (path := folder / "client.properties").write_text(text)
    return path


@pytest.mark.parametrize("kind", ["pem", "oidc"])
def test_every_command_logs_in_by_the_file_and_logs_no_secret(
    files, issuer, kind, topics, tmp_path
):
    flag = ("--kafka-config", _saved(tmp_path, files[kind] + "\ndebug=conf,security,broker"))
    replay = ("replay", "synthetic-sea", "--limit", 99, *flag)
    sent = latelearn(*replay, topics=topics)
    with WorkerProcess(None, topics, tmp_path, "--verbose", *flag) as worker:
        worker.wait_for_total("latelearn_labels_total", 99)
        if kind == "oidc":  # outlive the first tokens, then work on
            time.sleep(TOKEN_SECONDS)
        latelearn(*replay, topics=topics)
        worker.wait_for_total("latelearn_labels_total", 198)
        worker.stop()
    shown = latelearn("model", "inspect", *flag, topics=topics)
    said = worker.log + sent.stdout + sent.stderr + shown.stdout + shown.stderr
    assert "ssl.ca.location = " in said  # so the clients did list their settings
    assert not [secret for secret in (SECRET, *issuer.tokens) if secret in said]


def test_javas_file_for_mutual_tls_works(files, tmp_path):
    admin = connect(Connection(kafka_config=_saved(tmp_path, files["java"])))
    assert len(admin.list_topics(timeout=30).brokers) == 1


def test_a_client_gets_new_tokens_from_msks_signer_with_nobody_polling(
    files, issuer, tmp_path, monkeypatch
):
    expiries = []

    def sign(_):
        expiries.append(time.time() + 2)
        return issuer.token(), expiries[-1]

    monkeypatch.setenv("AWS_REGION", "nowhere")
    monkeypatch.setattr(login, "_msk_signer", lambda region: sign)  # AWS's code is never loaded
    admin = connect(Connection(kafka_config=_saved(tmp_path, files["msk"])))
    wait_for(lambda: len(expiries) > 1, "a second token", 30)
    assert len(admin.list_topics(timeout=30).brokers) == 1


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("anonymous", "", "certificate"),
        ("pem", "ssl.key.password=wrong-horse", "ssl.key.location failed"),
        ("oidc", "sasl.oauthbearer.client.secret=wrong-horse", "refused the login.*invalid_client"),
        ("pem", "ssl.ca.loaction=x", "No such configuration property.*loaction"),
    ],
)
def test_a_login_that_fails_gives_one_line(files, tmp_path, kind, line, cause):
    path = _saved(tmp_path, f"{files[kind]}\n{line}")
    done = latelearn("model", "inspect", "--kafka-config", path, check=False)
    assert done.returncode == 1
    twice = "(latelearn: .*all but the last.*\n)?"  # where the line overrules one of the file's
    assert re.fullmatch(f"{twice}latelearn: .*{cause}.*\n", done.stderr), done.stderr
    assert "horse" not in done.stderr
