"""A decider's certificate, read again when its files change, so a renewal needs no restart."""

import logging
import ssl
from pathlib import Path

from remit.schemas.errors import RemitError

_log = logging.getLogger("remit.direct")


def presenting(cert: Path, key: Path | None) -> ssl.SSLContext:
    files = [cert, key or cert]
    seen = _stamps(files)
    first = newest = _read(cert, key)

    def renew(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        nonlocal seen, newest
        if (now := _stamps(files)) != seen:
            seen = now
            try:
                newest = _read(cert, key)
            except RemitError as error:  # as between the writing of the one file and of the other
                _log.warning("The last certificate stays in use. %s", error)
        connection.context = newest

    first.sni_callback = renew  # which is called in every handshake, with a name or without
    return first


def _stamps(files: list[Path]) -> list[tuple[int, int, int]] | None:
    try:
        return [(it.st_ino, it.st_mtime_ns, it.st_size) for it in map(Path.stat, files)]
    except OSError:
        return None


def _read(cert: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        files = "REMIT_DIRECT_CERT_FILE with REMIT_DIRECT_KEY_FILE"
        raise RemitError(f"Cannot read {files} as unencrypted PEM: {error.strerror}") from None
    return context
