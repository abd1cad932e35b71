import secrets
import socket
from contextlib import contextmanager
from pathlib import Path

import remit

PERMIT = Path(__file__).with_name("permit.cedar")


def operation(attempt=1, key=None):
    key = key or secrets.token_hex(16)
    return remit.Operation(key=key, attempt=attempt, session="s", agent="a", task="t", name="n")


@contextmanager
def closed_port():
    """Held by this process, so that nobody else can be listening there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
