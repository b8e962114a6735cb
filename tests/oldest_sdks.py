"""For `.ci/oldest`, which has the SDKs but none of the frameworks that the usual fixtures import."""

import pytest
from loopback import Loopback


@pytest.fixture
def server():
    with Loopback(window=8_000) as server:
        yield server
