import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    """No test reads the developer's settings or touches their data."""
    for name in [name for name in os.environ if name.startswith("TAPELINE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TAPELINE_HOME", str(tmp_path / "home"))
