import re
import secrets
import shutil
import socket
from contextlib import contextmanager
from pathlib import Path

import remit

PERMIT = Path(__file__).with_name("permit.cedar")
PAGE = Path(__file__).parents[2] / "docs" / "connectors.md"


def operation(attempt=1, key=None):
    key = key or secrets.token_hex(16)
    names = {"session": "s", "agent": "a", "task": "t", "name": "n"}
    return remit.Operation(key=key, attempt=attempt, is_resend=False, **names)


def page_names(folder):
    """What the examples on the page define."""
    shutil.copy(PERMIT, folder / "shop.cedar")
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(blocks), names := {"__file__": str(folder / "shop.py")})
    return names


@contextmanager
def closed_port():
    """Held by this process, so that nobody else can be listening there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
