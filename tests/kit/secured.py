"""A broker that needs a login and TLS, and the places where a secret might show."""

from contextlib import contextmanager

import requests
import trustme
from cryptography.hazmat.primitives import serialization

from densiflow.jobs.kafka.broker import Broker

MARK = "hunter2secret"
PASSWORD = f"{MARK} \\'; ${{x}}\"-{MARK}"


@contextmanager
def secured_broker(folder):
    """The `kafka` section for a broker that needs a login, TLS and a client's certificate."""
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
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule "
        "required;",
        f"{listener}.plain.sasl.jaas.config": f"{security}.plain.PlainLoginModule required "
        'username="broker" password="b" user_broker="b";',
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=job,password={PASSWORD}]"]
    with Broker(folder / "kafka", None, properties, user, "SASL_SSL") as broker:
        files = {f"{name}_file": str(folder / f"{name}.pem") for name in ("ca", "cert", "key")}
        password = {"file": str(folder / "password")}
        sasl = {"mechanism": "SCRAM-SHA-512", "username": "job", "password": password}
        yield {"bootstrap_servers": broker.address, "sasl": sasl, "tls": files}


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
