import pytest

from tests.reports.browsing import chromium


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running
