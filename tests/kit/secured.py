"""A broker that needs a login and TLS, and the places where a secret might show."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import requests
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from densiflow.jobs.kafka.broker import Broker
from tests.kit.tokens import AUDIENCE, TokenServer

MANUAL = Path(__file__).parents[2] / "docs" / "job-file.md"
MARK = "hunter2secret"
PASSWORD = f"{MARK} \\'; ${{x}}\"-{MARK}"


@contextmanager
def secured_broker(folder):
    """A broker that needs a login, TLS and a client's certificate, and grants `job` nothing."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    pems = {}
    for name in ("127.0.0.1", "client"):
        issued = authority.issue_cert(name)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pems[name] = issued.cert_chain_pems[0].bytes().decode(), as_pkcs8(key)
    (folder / "cert.pem").write_text(pems["client"][0])
    (folder / "key.pem").write_text(pems["client"][1])
    (folder / "password").write_text(PASSWORD + "\n")
    security, listener = "org.apache.kafka.common.security", "listener.name.clients"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.certificate.chain": pems["127.0.0.1"][0],
        "ssl.keystore.key": pems["127.0.0.1"][1],
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "ca.pem"),
        f"{listener}.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN,OAUTHBEARER",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:broker;User:ANONYMOUS",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{security}.oauthbearer."
        "OAuthBearerLoginModule required;",
        f"{listener}.oauthbearer.sasl.server.callback.handler.class": f"{security}.oauthbearer."
        "OAuthBearerValidatorCallbackHandler",
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule "
        "required;",
        f"{listener}.plain.sasl.jaas.config": f"{security}.plain.PlainLoginModule required "
        'username="broker" password="b" user_broker="b";',
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=job,password={PASSWORD}]"]
    (folder / "admin").write_text("b")
    with TokenServer("job", PASSWORD) as tokens:
        properties["sasl.oauthbearer.jwks.endpoint.url"] = tokens.keys_url
        allowed = f" -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.keys_url}"
        broker = Broker(folder / "kafka", None, properties, user, "SASL_SSL")
        with patch.dict(os.environ, JAVA_TOOL_OPTIONS=os.environ["JAVA_TOOL_OPTIONS"] + allowed):
            broker.start()
        try:
            yield Secured(folder, broker.address, tokens.url)
        finally:
            broker.stop()


class Secured:
    """`scram`, `oauth` and `admin` are `kafka` sections. The first two log in as `job`."""

    def __init__(self, folder, address, token_url):
        files = {f"{name}_file": str(folder / f"{name}.pem") for name in ("ca", "cert", "key")}
        secret = {"file": str(folder / "password")}

        def section(mechanism, **login):
            sasl = {"mechanism": mechanism, **login}
            return {"bootstrap_servers": address, "sasl": sasl, "tls": files}

        self.scram = section("SCRAM-SHA-512", username="job", password=secret)
        self.oauth = section(
            "OAUTHBEARER", token_url=token_url, client_id="job", client_secret=secret, scope="kafka"
        )
        self.admin = section("PLAIN", username="broker", password={"file": str(folder / "admin")})

    def case(self, kind, folder, name, login, **settings):
        """Its topics are made, filled and read by the administrator, and its job uses `login`."""
        case = kind(folder, self.admin, name, **settings)
        case.cluster.create(case.job.output.topics.values(), case.partitions)
        case.change(kafka=login)
        return case


def rights_in_the_manual(job):
    """The table under "Rights" in docs/job-file.md, for this job."""
    resources = {
        "Each input topic": [
            (ResourceType.TOPIC, topic) for source in job.inputs.values() for topic in source.topics
        ],
        "Each output topic": [(ResourceType.TOPIC, name) for name in job.output.topics.values()],
        "The group `densiflow-NAME`": [(ResourceType.GROUP, f"densiflow-{job.name}")],
        "Transactional ids that start with `densiflow:`": [
            (ResourceType.TRANSACTIONAL_ID, "densiflow:")
        ],
    }
    table = MANUAL.read_text().partition("## Rights")[2].partition("\n## ")[0]
    return [
        AclBinding(
            kind,
            name,
            ResourcePatternType.PREFIXED if name.endswith(":") else ResourcePatternType.LITERAL,
            "User:job",
            "*",
            AclOperation[operation],
            AclPermissionType.ALLOW,
        )
        for resource, operations in re.findall(r"^\| (.*?) \| ([A-Z, ]+) \|", table, re.MULTILINE)
        for kind, name in resources[resource]
        for operation in operations.split(", ")
    ]


def grant(cluster, rights):
    for answer in cluster.offsets.admin.create_acls(rights).values():
        answer.result()


def as_pkcs8(key):
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*formats, serialization.NoEncryption()).decode()


def rest_replies(url, job_id=None):
    """All that Flink's page shows of the cluster and its job."""

    def get(path):
        return requests.get(url + path)

    job = f"/jobs/{job_id or get('/jobs').json()['jobs'][0]['id']}"
    worker = f"/taskmanagers/{get('/taskmanagers').json()['taskmanagers'][0]['id']}"
    parts = "config plan exceptions accumulators checkpoints checkpoints/config jobmanager/config"
    paths = [job, *(f"{job}/{part}" for part in parts.split()), worker, f"{worker}/thread-dump"]
    paths += [f"/jobmanager/{part}" for part in ("config", "environment", "thread-dump", "metrics")]
    for vertex in get(job).json()["vertices"]:
        paths += [f"{job}/vertices/{vertex['id']}{part}" for part in ("", "/metrics")]
    replies = [get(path) for path in paths]
    assert all(reply.ok for reply in replies)
    return "\n".join(reply.text for reply in replies)
