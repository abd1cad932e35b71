"""Copying a folder into the blob store and back.

Contents, permissions, empty folders and symbolic links are kept. Times, owners, setuid bits,
sockets and pipes are not, and a hard link comes back as a copy. With a key, the files and the
manifest are encrypted, and digests are those of the stored bytes.
"""

import hashlib
import os
import stat
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from remit.agents.sandbox import manifest
from remit.agents.sandbox.manifest import Entry, File, Folder, Link, escape, unescape
from remit.agents.sandbox.port import Limits, SnapshotRefused
from remit.schemas.payloads import ErasureKey, unwrap, wrap
from remit.storage.blobs import Blobs, BlobStoreUnavailable


@dataclass(frozen=True)
class _Store:
    blobs: Blobs
    key: ErasureKey | None

    def as_stored(self, data: bytes) -> bytes:
        """Some builds of OpenSSL refuse to encrypt nothing, and an empty file tells nothing."""
        return (wrap(data, self.key).inline or b"") if data and self.key else data

    def get(self, digest: str) -> bytes:
        stored = self.blobs.get(digest)
        return stored and unwrap(stored, self.key)


def take_snapshot(folder: Path, blobs: Blobs, limits: Limits, key: ErasureKey | None = None) -> str:
    """Store what `folder` holds, and return the digest of its manifest."""
    store = _Store(blobs, key)
    with _opened(str(folder), None) as root, closing(_walk(root, "", store, limits)) as entries:
        return blobs.put(store.as_stored(manifest.encode(entries, limits)))


def restore_snapshot(
    digest: str, folder: Path, blobs: Blobs, limits: Limits, key: ErasureKey | None = None
) -> None:
    """Fill the empty `folder`. The whole manifest is checked before anything is written."""
    store = _Store(blobs, key)
    entries = manifest.decode(store.get(digest), limits)
    if any(folder.iterdir()):
        raise SnapshotRefused(f"{folder} is not empty. Restore a snapshot into a new folder.")
    try:
        for entry in entries:
            _create(folder / unescape(entry.path), entry, store)
        for entry in reversed(entries):  # last and deepest first, as a mode may shut a folder
            if not isinstance(entry, Link):
                (folder / unescape(entry.path)).chmod(entry.mode)
    except BlobStoreUnavailable:
        raise
    except (OSError, ValueError) as error:
        raise SnapshotRefused(f"Snapshot {digest} cannot be restored: {error}") from error


def _create(path: Path, entry: Entry, store: _Store) -> None:
    match entry:
        case Folder():
            path.mkdir(mode=0o700)
        case Link():
            os.symlink(unescape(entry.target), path)  # noqa: PTH211 - a Path would tidy the target
        case File():
            data = store.get(entry.digest)
            if len(data) != entry.size_bytes:
                raise ValueError(f"{entry.path} is not of the size that the manifest gives")
            with path.open("xb") as file:
                file.write(data)


def _walk(parent: int, prefix: str, store: _Store, limits: Limits) -> Generator[Entry, None, None]:
    # By descriptor, so that no path is ever resolved through a link.
    for name in sorted(os.listdir(parent), key=os.fsencode):
        path, found = prefix + name, os.lstat(name, dir_fd=parent)
        mode = found.st_mode & 0o777
        if stat.S_ISLNK(found.st_mode):
            yield Link(escape(path), escape(os.readlink(name, dir_fd=parent)))
        elif stat.S_ISDIR(found.st_mode):
            yield Folder(escape(path), mode)
            with _opened(name, parent) as folder:
                yield from _walk(folder, path + "/", store, limits)
        elif stat.S_ISREG(found.st_mode):
            manifest.check_file_size(path, found.st_size, limits)
            with _opened(name, parent) as source, open(source, "rb", closefd=False) as file:
                data = file.read(found.st_size)
            digest = hashlib.sha256(stored := store.as_stored(data)).hexdigest()
            yield File(escape(path), mode, len(data), digest)  # refused here if past a limit
            if not store.blobs.has(digest):
                store.blobs.put(stored)


@contextmanager
def _opened(name: str, parent: int | None) -> Iterator[int]:
    """Open a file or folder for reading, even one that its owner has made unreadable."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    needed = 0o500 if stat.S_ISDIR(mode) else 0o400
    with ExitStack() as undo:
        if mode & needed != needed and os.geteuid() != 0:
            os.chmod(name, mode | needed, dir_fd=parent)
            undo.callback(os.chmod, name, mode, dir_fd=parent)
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        undo.callback(os.close, descriptor)
        yield descriptor
