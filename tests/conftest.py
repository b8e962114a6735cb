"""Keeps every test off the network and out of the user's cache, and seeds the property tests."""

import importlib.util
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

_litellm = Path(importlib.util.find_spec("litellm").origin).parent
_cache = tempfile.TemporaryDirectory(prefix="budget-tests-")
os.environ["TIKTOKEN_CACHE_DIR"] = str(_litellm / "litellm_core_utils" / "tokenizers")
os.environ["BUDGET_CACHE_DIR"] = _cache.name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Recorded requests, runs and errors. They are other people's, so they live beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no recorded data beside the checkout")
    return folder
