import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from densiflow.jobs.kafka.broker import Broker
from densiflow.jobs.kafka.topics import Cluster
from densiflow.schemas.kafka_section import Kafka

pytest.register_assert_rewrite("tests.kit")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# These JVMs live for seconds: the optimising compiler would cost more than it gains.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

_names = itertools.count()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def cluster(broker):
    return Cluster(Kafka(bootstrap_servers=broker.address))


@pytest.fixture
def unique_name():
    """For a job and its topics on the shared broker."""
    return f"job{next(_names)}"


@pytest.fixture
def make_case(tmp_path, broker, unique_name):
    """Makes a `tests.kit.cases.Case` on the shared broker."""

    def make(kind, suffix="", **settings):
        kafka = {"bootstrap_servers": broker.address}
        return kind(tmp_path, kafka, unique_name + suffix, **settings)

    return make
