"""Where the blob store keeps its bytes: a local folder, or any other fsspec file system."""

import glob
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

_DRAFT = ".draft"
_MEMORY_LOCK = threading.Lock()


def open_storage(url: str, options: dict[str, Any], *, makes_root: bool) -> "Folder | Remote":
    if not url:
        raise ValueError("The blob store's location is empty: give a folder or an fsspec URL.")
    if "://" not in url:
        return Folder(Path(url), makes_root)

    import fsspec  # slow to import, and a folder does not need it

    # Other processes write here too, so a remembered listing would be wrong.
    files, root = fsspec.url_to_fs(url, **{**options, "use_listings_cache": False})
    return Folder(Path(root), makes_root) if "local" in files.protocol else Remote(files, root)


class Folder:
    """Atomic, durable, private files, none of which fsspec's local file system promises."""

    def __init__(self, root: Path, makes_root: bool) -> None:
        self._root, self._makes_root = root.expanduser().absolute(), makes_root
        self.location = str(self._root)

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        return (self._root / key).is_file()

    def write(self, key: str, data: bytes) -> None:
        self._publish(self._root / key, data, os.replace)

    def create(self, key: str, data: bytes) -> bool:
        try:
            self._publish(self._root / key, data, os.link)  # unlike a rename, never overwrites
        except FileExistsError:
            return False
        return True

    def delete(self, key: str) -> None:
        path = self._root / key
        # A crashed writer's draft is a copy of the object, which may be an erasure key.
        for copy in (path, *path.parent.glob(f"{glob.escape(path.name)}.*{_DRAFT}")):
            copy.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            _sync_folder(path.parent)

    def keys_under(self, folder: str) -> list[str]:
        walk = os.walk(self._root / folder, onerror=_raise_unless_absent)  # `rglob` hides errors
        found = ((Path(top).relative_to(self._root).as_posix(), names) for top, _, names in walk)
        return [f"{parent}/{name}" for parent, names in found for name in names]

    def _publish(self, path: Path, data: bytes, place: Callable[[str, Path], None]) -> None:
        _make_private_folder(path.parent, None if self._makes_root else self._root)
        while True:
            descriptor, draft = tempfile.mkstemp(_DRAFT, f"{path.name}.", path.parent)  # mode 0600
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                with suppress(FileNotFoundError):  # a racing delete took the draft: go again
                    place(draft, path)
                    return
            finally:
                Path(draft).unlink(missing_ok=True)
                _sync_folder(path.parent)


class Remote:
    """An object store, where one put is atomic and `mode="create"` is a conditional put."""

    def __init__(self, files: Any, root: str) -> None:
        self._files = files
        self._root = root.rstrip("/")
        self.location: str = files.unstrip_protocol(root)  # without the URL's credentials
        # fsspec's in-memory files are checked, made and filled in separate steps.
        self._lock: AbstractContextManager[object] = (
            _MEMORY_LOCK if files.protocol == "memory" else nullcontext()
        )

    def read(self, key: str) -> bytes | None:
        with self._lock, suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._path(key)))
        return None

    def exists(self, key: str) -> bool:
        # fsspec's own `exists` and `isfile` can turn an outage into "no".
        with self._lock, suppress(FileNotFoundError):
            return bool(self._files.info(self._path(key))["type"] == "file")
        return False

    def write(self, key: str, data: bytes) -> None:
        with self._lock:
            self._files.pipe_file(self._path(key), data)

    def create(self, key: str, data: bytes) -> bool:
        try:
            with self._lock:
                self._files.pipe_file(self._path(key), data, mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only for Amazon's own wording of this answer.
            answer = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if isinstance(error, FileExistsError) or answer == "PreconditionFailed":
                return False
            raise
        return True

    def delete(self, key: str) -> None:
        with self._lock, suppress(FileNotFoundError):
            self._files.rm_file(self._path(key))

    def keys_under(self, folder: str) -> list[str]:
        with self._lock:
            return [path[len(self._root) + 1 :] for path in self._files.find(self._path(folder))]

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _make_private_folder(folder: Path, below: Path | None) -> None:
    # `mkdir(parents=True)` would give the parents the default mode.
    if folder != below and not folder.exists():
        _make_private_folder(folder.parent, below)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
