import pytest

from densiflow.schemas.codecs.codec import Codec
from densiflow.schemas.codecs.registry import Registry
from densiflow.schemas.inputs import SchemaRegistry
from tests.kit.registry import StandInRegistry


@pytest.fixture(scope="module")
def registry():
    with StandInRegistry() as running:
        yield running


@pytest.fixture(scope="module")
def codec(registry):
    return Codec(Registry(SchemaRegistry(url=registry.url)))
