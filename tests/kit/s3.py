"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on the PATH."""

import json
import subprocess
from contextlib import contextmanager, suppress

import requests

from densiflow.jobs.embedded.ports import free_port
from tests.kit.waiting import wait_for

LOGIN = {"AWS_ACCESS_KEY_ID": "densiflow", "AWS_SECRET_ACCESS_KEY": "for-tests-only"}
VARIABLES = LOGIN | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}


@contextmanager
def s3_server(folder, bucket):
    """Flink's options for it."""
    folder.mkdir()
    keys = dict(zip(("accessKey", "secretKey"), LOGIN.values(), strict=True))
    identity = {"name": "job", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{service}.port{kind}": free_port()
        for service in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    files = f"http://127.0.0.1:{ports['filer.port']}/buckets/{bucket}"
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def is_ready():
        with suppress(requests.ConnectionError):
            requests.get(endpoint)
            return requests.put(f"{files}/ready", data=b"x" * 10_000).ok

    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(is_ready, lambda: (folder / "log").read_text()[-2000:])
        yield {"s3.endpoint": endpoint, "s3.path.style.access": True}
    finally:
        server.kill()
        server.wait()
