"""One-time sign-in links, for development. Whoever can write to REMIT_HOME can make one."""

import secrets
import time
from pathlib import Path

from remit.console.web import ROOT
from remit.schemas.hashing import digest
from remit.streams.client.identity import local_human

LIFE_S = 24 * 3600


def one_time_link(url: str, home: Path, actor: str = "") -> str:
    """With no `actor`, it is for whoever the command line acts as."""
    token = secrets.token_urlsafe(24)
    file = _file(home, token)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.write_text(actor or local_human())
    return f"{url}{ROOT}/sign-in/link?token={token}"


def spend(home: Path, token: str) -> str | None:
    """The link's actor. Of two who come at once, only one can delete the file."""
    file = _file(home, token)
    try:
        actor, made_s = file.read_text(), file.stat().st_mtime
        file.unlink()
    except FileNotFoundError:
        return None
    return actor if time.time() - made_s < LIFE_S else None


def _file(home: Path, token: str) -> Path:
    return home / "links" / digest("remit.link", token).hex()
