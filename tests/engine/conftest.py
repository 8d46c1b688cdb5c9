import pytest

from weald.engine import encoding


@pytest.fixture(autouse=True)
def sparse_as_entries(monkeypatch):
    """Small sparse matrices would otherwise get dense codes, and never reach the sparse kernels."""
    monkeypatch.setattr(encoding, "_has_room_for_codes", lambda matrix: False)
