"""The text for pytest-benchmark: `pytest benchmarks [--text FOLDER]`."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # as when one of the scripts here is run


def pytest_addoption(parser):
    parser.addoption(
        "--text", type=Path, help="a folder of text or conversations; default: Python's own source"
    )


@pytest.fixture(scope="session")
def texts(request):
    """Distinct texts, each the size of a message."""
    import corpus

    return corpus.messages(request.config.getoption("--text"))
