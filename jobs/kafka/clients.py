"""A job file's `kafka` section as the properties of each Kafka client. These hold secrets."""

from densiflow.schemas.kafka_section import Kafka
from densiflow.schemas.sections import Secret, Setting, read_text

_SHADED = "org.apache.flink.kafka.shaded.org.apache.kafka.common.security"


def java_properties(kafka: Kafka) -> dict[str, str]:
    """For Flink's connector. Certificates go as text, so that workers need no files."""
    properties = _shared(kafka)
    if sasl := kafka.sasl:
        module = "plain.PlainLoginModule" if sasl.mechanism == "PLAIN" else "scram.ScramLoginModule"
        login = f"username={_quoted(sasl.username)} password={_quoted(sasl.password.read())}"
        properties["sasl.jaas.config"] = f"{_SHADED}.{module} required {login};"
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
        properties |= {"sasl.username": sasl.username, "sasl.password": sasl.password.read()}
    if tls := kafka.tls:
        files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file}
        properties |= {f"ssl.{name}.pem": read_text(file) for name, file in files.items() if file}
    return properties | _as_text(kafka.command_properties)


def without_secrets(text: str, kafka: Kafka) -> str:
    """For text from Flink or Kafka, which may quote the properties that it was given."""
    settings = [*kafka.properties.values(), *kafka.command_properties.values()]
    secrets = [setting.read() for setting in settings if isinstance(setting, Secret)]
    if kafka.sasl:
        secrets += [kafka.sasl.password.read(), _quoted(kafka.sasl.password.read())]
    if kafka.tls and kafka.tls.key_file:
        secrets.append(read_text(kafka.tls.key_file).strip())
    for secret in filter(None, secrets):
        text = text.replace(secret, "******")
    return text


def as_text(setting: Setting) -> str:
    return str(setting).lower() if isinstance(setting, bool) else str(setting)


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
