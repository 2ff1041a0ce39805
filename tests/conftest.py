import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("FLIMFUSE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Finds a reference measurement, or skips the test where it is absent."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in the reference data folder (FLIMFUSE_DATA)")
        return DATA / name

    return find
