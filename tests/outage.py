"""Taking a blob store away, in each of the ways that real ones go."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from remit.storage.blobs import Blobs, mark_of
from remit.storage.vault import Vault

WAYS = ("vanishes", "errs")


def mark_store(url, namespace):
    """As a decider leaves it."""
    Blobs(url).write(mark_of(namespace), b"")


def marked_vault(url, namespace="test", wait_s=0):
    mark_store(url, namespace)
    return Vault(Blobs(url, namespace=namespace), wait_s)


class _Vanished:
    """An unmounted folder or a mistyped bucket: empty, and glad to take writes."""

    def __getattr__(self, verb):
        return lambda *_: {"exists": False, "keys_under": [], "create": True}.get(verb)


class _Erring:
    def __getattr__(self, _):
        return self._fail

    def _fail(self, *_):
        raise RuntimeError("503 Slow Down")  # botocore's errors are no OSError


@contextmanager
def away(blobs, how="vanishes"):
    """For all who share this `Blobs`. Others at the same URL still see the store."""
    with patch.object(blobs, "_storage", {"vanishes": _Vanished, "errs": _Erring}[how]()):
        yield


@contextmanager
def moved(folder):
    """For every process that uses the folder."""
    folder = Path(folder)
    aside = folder.rename(folder.with_suffix(".away"))
    try:
        yield
    finally:
        assert not folder.exists(), "something made a new store in its place"
        aside.rename(folder)
