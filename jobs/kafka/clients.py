"""A job file's `kafka` section as the properties of each Kafka client. These hold secrets."""

from densiflow.schemas.kafka_section import Kafka, Sasl
from densiflow.schemas.sections import Secret, Setting, read_text

_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common.security"
# Kafka's Java client fetches tokens only from the URLs in this property of its JVM.
ALLOWED_TOKEN_URLS = "org.apache.flink.kafka.shaded.org.apache.kafka.sasl.oauthbearer.allowed.urls"


def java_properties(kafka: Kafka) -> dict[str, str]:
    """For Flink's connector. Certificates go as text, so that workers need no files."""
    properties = _shared(kafka)
    if sasl := kafka.sasl:
        properties |= _java_login(sasl)
    if kafka.tls and kafka.tls.ca_file:
        properties["ssl.truststore.type"] = "PEM"
        properties["ssl.truststore.certificates"] = read_text(kafka.tls.ca_file)
    if kafka.tls and kafka.tls.cert_file and kafka.tls.key_file:
        properties["ssl.keystore.type"] = "PEM"
        properties["ssl.keystore.certificate.chain"] = read_text(kafka.tls.cert_file)
        properties["ssl.keystore.key"] = read_text(kafka.tls.key_file)
    return properties | _as_text(kafka.properties)


def librdkafka_properties(kafka: Kafka) -> dict[str, str]:
    properties = _shared(kafka)
    if sasl := kafka.sasl:
        properties |= _librdkafka_login(sasl)
    if tls := kafka.tls:
        files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file}
        properties |= {f"ssl.{name}.pem": read_text(file) for name, file in files.items() if file}
    return properties | _as_text(kafka.command_properties)


def without_secrets(text: str, kafka: Kafka) -> str:
    """For text from Flink or Kafka, which may quote the properties that it was given."""
    settings = [*kafka.properties.values(), *kafka.command_properties.values()]
    secrets = [setting.read() for setting in settings if isinstance(setting, Secret)]
    if kafka.sasl:
        secrets += [kafka.sasl.secret, _quoted(kafka.sasl.secret)]
    if kafka.tls and kafka.tls.key_file:
        secrets.append(read_text(kafka.tls.key_file).strip())
    for secret in filter(None, secrets):
        text = text.replace(secret, "******")
    return text


def as_text(setting: Setting) -> str:
    return str(setting).lower() if isinstance(setting, bool) else str(setting)


def _java_login(sasl: Sasl) -> dict[str, str]:
    if not sasl.token_url:
        module = "plain.PlainLoginModule" if sasl.mechanism == "PLAIN" else "scram.ScramLoginModule"
        return _jaas(module, {"username": str(sasl.username), "password": sasl.secret})
    options = {"clientId": str(sasl.client_id), "clientSecret": sasl.secret}
    options |= {"scope": sasl.scope} if sasl.scope else {}
    options |= {f"extension_{name}": value for name, value in sasl.extensions.items()}
    package = f"{_SHADED}.oauthbearer"
    return _jaas("oauthbearer.OAuthBearerLoginModule", options) | {
        "sasl.login.callback.handler.class": f"{package}.OAuthBearerLoginCallbackHandler",
        # The default one loads the brokers' JWT library, which the connector lacks.
        "sasl.oauthbearer.jwt.validator.class": f"{package}.ClientJwtValidator",
        "sasl.oauthbearer.token.endpoint.url": sasl.token_url,
    }


def _jaas(module: str, options: dict[str, str]) -> dict[str, str]:
    listed = " ".join(f"{name}={_quoted(value)}" for name, value in options.items())
    return {"sasl.jaas.config": f"{_SHADED}.{module} required {listed};"}


def _librdkafka_login(sasl: Sasl) -> dict[str, str]:
    if not sasl.token_url:
        return {"sasl.username": str(sasl.username), "sasl.password": sasl.secret}
    options = {
        "method": "oidc",
        "token.endpoint.url": sasl.token_url,
        "client.id": sasl.client_id,
        "client.secret": sasl.secret,
        "scope": sasl.scope,
        "extensions": ",".join(f"{name}={value}" for name, value in sasl.extensions.items()),
    }
    return {f"sasl.oauthbearer.{name}": value for name, value in options.items() if value}


def _shared(kafka: Kafka) -> dict[str, str]:
    protocol = "PLAINTEXT" if kafka.tls is None else "SSL"
    properties = {"bootstrap.servers": kafka.bootstrap_servers, "security.protocol": protocol}
    if kafka.sasl:
        properties["security.protocol"] = f"SASL_{protocol}"
        properties["sasl.mechanism"] = kafka.sasl.mechanism
    return properties


def _as_text(settings: dict[str, Setting | Secret]) -> dict[str, str]:
    return {
        name: setting.read() if isinstance(setting, Secret) else as_text(setting)
        for name, setting in settings.items()
    }


def _quoted(text: str) -> str:
    """A JAAS string literal."""
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\r", "\\r")):
        text = text.replace(plain, escaped)
    return f'"{text}"'
