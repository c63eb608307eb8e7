"""The Java client's settings, under librdkafka's names. Providers often hand out only those."""

import re

from latelearn.errors import SettingsError

RENAMED = {
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
_NO_COUNTERPART = re.compile(
    r"(key|value)\.(de)?serializer|ssl\.(enabled\.protocols|protocol)|max\.poll\.records"
    r"|(send|receive)\.buffer\.bytes|metadata\.max\.idle\.ms"
    r"|max\.block\.ms|buffer\.memory|default\.api\.timeout\.ms"
    r"|schema\.registry\.ssl\.(enabled\.protocols|protocol|endpoint\.identification\.algorithm)"
    r"|auto\.register\.schemas|use\.latest\.version|specific\.avro\.reader"
)
_LOGIN = re.compile(r"[\w.]*?(\w+)LoginModule\s+\w+(.*);", re.S)
_OPTION = re.compile(r"""\s+([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s"';]+))""")
_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    # Strimzi's
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
}
_INHERITED = {
    "sasl.oauthbearer.token.endpoint.url": "bearer.auth.issuer.endpoint.url",
    "sasl.oauthbearer.client.id": "bearer.auth.client.id",
    "sasl.oauthbearer.client.secret": "bearer.auth.client.secret",
    "sasl.oauthbearer.scope": "bearer.auth.scope",
}
_IDENTITY_POOL = re.compile(r"identityPoolId=([^,]+)")
_OIDC_HANDLERS = ("OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler")


def has_no_counterpart(name: str) -> bool:
    """Whether only Java's clients have the setting, and the others can do without it."""
    return bool(_NO_COUNTERPART.fullmatch(name))


def translated(properties: dict[str, str]) -> dict[str, str]:
    """librdkafka's own settings pass unchanged, and so do those that are merely `RENAMED`."""
    result = dict(properties)
    if result.get("ssl.endpoint.identification.algorithm") == "":
        result["ssl.endpoint.identification.algorithm"] = "none"
    if jaas := result.pop("sasl.jaas.config", None):
        result |= _login(jaas)
    for name in ("sasl.client.callback.handler.class", "sasl.login.callback.handler.class"):
        handler = result.pop(name, "").rpartition(".")[2]
        if handler.startswith("IAM"):
            result["sasl.mechanism"] = "AWS_MSK_IAM"
        elif handler and handler not in _OIDC_HANDLERS:
            raise SettingsError(f"{name} is Java code, which cannot run here")
    _translate_stores(result)
    return result


def for_registry(registry: dict[str, str], client: dict[str, str]) -> dict[str, str]:
    """The registry's settings for the Python client. They may ask for the login of `client`."""
    result = dict(registry)
    _translate_stores(result, "schema.registry.")
    if "ssl.keystore.location" in result:
        raise SettingsError(
            "schema.registry.ssl.keystore.location must be PEM: convert it with "
            "`openssl pkcs12 -in STORE -out FILE`, and set schema.registry.ssl.keystore.type=PEM"
        )
    source = result.pop("basic.auth.credentials.source", "URL").upper()
    if source == "SASL_INHERIT":
        if not {"sasl.username", "sasl.password"} <= client.keys():
            raise SettingsError("SASL_INHERIT needs a user and a password for the brokers")
        result["basic.auth.user.info"] = f"{client['sasl.username']}:{client['sasl.password']}"
    elif source not in ("URL", "USER_INFO"):
        raise SettingsError("basic.auth.credentials.source must be USER_INFO, URL or SASL_INHERIT")
    if result.get("bearer.auth.credentials.source") == "SASL_OAUTHBEARER_INHERIT":
        inherited = {own: client[name] for name, own in _INHERITED.items() if name in client}
        result = inherited | result | {"bearer.auth.credentials.source": "OAUTHBEARER"}
        if pool := _IDENTITY_POOL.search(client.get("sasl.oauthbearer.extensions", "")):
            result.setdefault("bearer.auth.identity.pool.id", pool[1])
    return result


def _login(jaas: str) -> dict[str, str]:
    login = _LOGIN.fullmatch(jaas)
    if not login or _OPTION.sub("", login[2]).strip():
        raise SettingsError(
            'sasl.jaas.config is not like ...LoginModule required username="u" password="p"; '
            "(each of its lines but the last must end in a backslash)"
        )
    if login[1] not in ("Plain", "Scram", "OAuthBearer", "IAM"):
        raise SettingsError(f"sasl.jaas.config asks for {login[1]}LoginModule, which is Java's own")
    settings, extensions = {}, []
    for name, escaped, quoted, bare in _OPTION.findall(login[2]):
        value = re.sub(r"\\(.)", r"\1", escaped) or quoted or bare
        if name in _OPTIONS:
            settings[_OPTIONS[name]] = value
        elif name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={value}")
        else:
            advice = ": choose the profile or role with AWS_PROFILE" if login[1] == "IAM" else ""
            raise SettingsError(f"{name} in sasl.jaas.config is for Java alone{advice}")
    return (
        settings | {"sasl.oauthbearer.extensions": ",".join(extensions)} if extensions else settings
    )


def _translate_stores(settings: dict[str, str], prefix: str = "") -> None:
    """librdkafka reads PEM, and a key in PKCS #12, but not Java's own kind of store."""
    settings.pop("ssl.truststore.password", None)
    kind = settings.pop("ssl.truststore.type", "")
    if trusted := settings.pop("ssl.truststore.location", None):
        if kind.upper() != "PEM" and not trusted.endswith((".pem", ".crt")):
            raise SettingsError(
                f"{prefix}ssl.truststore.location is a store that only Java reads: write its "
                "certificates to a file with `keytool -list -rfc -keystore STORE`, and name that "
                f"as {prefix}ssl.ca.location in its place"
            )
        settings["ssl.ca.location"] = trusted
    kind = settings.pop("ssl.keystore.type", "").upper()
    own = settings.get("ssl.keystore.location", "")
    if own and kind == "PEM":
        settings["ssl.certificate.location"] = settings["ssl.key.location"] = own
        del settings["ssl.keystore.location"]
    elif own and (kind == "JKS" or (not kind and own.endswith(".jks"))):
        raise SettingsError(
            f"{prefix}ssl.keystore.location is a JKS store, which only Java reads: convert it with "
            "`keytool -importkeystore -deststoretype PKCS12`, and set its type to PKCS12"
        )
