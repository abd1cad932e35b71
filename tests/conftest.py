import signal
import sys
from pathlib import Path

import pytest

pytest_plugins = ["tests.servers", "tests.cluster"]

# A background job ignores Ctrl-C, as would its children. Some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The root is searched last, or its folder `agents` would hide OpenAI's package of that name.
sys.path.sort(key=lambda it: Path(it).resolve() == Path(__file__).resolve().parents[1])


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading an app puts the current folder first, and no later test should see that."""
    monkeypatch.setattr(sys, "path", [*sys.path])
