from tests.engine.conftest import sparse_as_entries  # noqa: F401
