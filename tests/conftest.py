import sys
from pathlib import Path

pytest_plugins = ["tests.servers", "tests.cluster"]

# The root is searched last, or its folder `agents` would hide OpenAI's package of that name.
sys.path.sort(key=lambda it: Path(it).resolve() == Path(__file__).resolve().parents[1])
