import pytest

from tests.kit.classify_case import ClassifyCase
from tests.kit.density_case import DensityCase


@pytest.fixture(params=[DensityCase, ClassifyCase], ids=["density", "classify"])
def case(request, make_case):
    return make_case(request.param, parallelism=2)
