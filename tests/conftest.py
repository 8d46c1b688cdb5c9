from pathlib import Path

import pytest
from hypothesis import settings

from tests.needs import lacking

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        lacking(f"the public data sets are not in {folder}")
    return folder
