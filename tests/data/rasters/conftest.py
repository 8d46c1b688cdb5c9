import os

import pytest

from tests.data.rasters.servers import only_this_server, serving
from weald.data.rasters import remote


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server of `tmp_path`, for a user who has no account at AWS."""
    for key in [key for key in os.environ if "AWS_" in key]:
        monkeypatch.delenv(key)
    monkeypatch.setattr(remote, "_PAUSES", (0.01,) * 4)
    with serving(tmp_path) as server:
        home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
        for key, value in (only_this_server(server) | home).items():
            monkeypatch.setenv(key, value)
        yield server
    assert not [path for path in server.requests if path.startswith("/latest")], "Asked for a role"
