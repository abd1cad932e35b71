"""A snapshot's table of contents, whose digest names the snapshot."""

import os
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal
from urllib.parse import quote_from_bytes, unquote_to_bytes

import msgspec
import rfc8785

from remit.agents.sandbox.port import Limits, SnapshotRefused

MAX_DEPTH = 64
MAX_PATH_BYTES = 2048

Mode = Annotated[int, msgspec.Meta(ge=0, le=0o777)]  # never setuid


class _Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    path: str  # escaped, since a file's name need not be UTF-8


class Folder(_Entry, frozen=True, tag="folder"):
    mode: Mode


class File(_Entry, frozen=True, tag="file"):
    mode: Mode
    size_bytes: Annotated[int, msgspec.Meta(ge=0)]
    digest: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Link(_Entry, frozen=True, tag="link"):
    target: str


Entry = Folder | File | Link


class _Manifest(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    entries: list[Entry]  # a folder comes before what it holds


def escape(path: str) -> str:
    return quote_from_bytes(os.fsencode(path))


def unescape(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def encode(entries: Iterable[Entry], limits: Limits) -> bytes:
    return rfc8785.dumps(msgspec.to_builtins(_Manifest(1, list(_checked(entries, limits)))))


def decode(data: bytes, limits: Limits) -> list[Entry]:
    try:
        manifest = msgspec.json.decode(data, type=_Manifest)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise SnapshotRefused(
            f"This blob is not a snapshot ({error}). Give a digest that snapshot() returned."
        ) from None
    return list(_checked(manifest.entries, limits))


def check_file_size(path: str, size_bytes: int, limits: Limits) -> None:
    _within(size_bytes, limits.file_bytes, "file_bytes", path)


def _checked(entries: Iterable[Entry], limits: Limits) -> Iterator[Entry]:
    """One rule for both directions, so whatever was stored can be restored."""
    seen: set[tuple[str, ...]] = set()
    folders: set[tuple[str, ...]] = {()}
    total_bytes = 0
    for entry in entries:
        path = unescape(entry.path)
        parts = tuple(path.split("/"))
        # A parent that is a listed folder, and is listed once, cannot be a link.
        if (
            parts[:-1] not in folders
            or parts in seen
            or parts[-1] in ("", ".", "..")
            or "\0" in path
        ):
            raise SnapshotRefused(f"{path[:200]!r} is not a new path inside the workspace.")
        if len(parts) > MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise SnapshotRefused(
                f"{path[:200]!r} is more than {MAX_DEPTH} folders deep or {MAX_PATH_BYTES} bytes "
                "long. Move it or delete it."
            )
        seen.add(parts)
        _within(len(seen), limits.snapshot_entries, "snapshot_entries", path)
        if isinstance(entry, Folder):
            folders.add(parts)
        elif isinstance(entry, File):
            total_bytes += entry.size_bytes
            check_file_size(path, entry.size_bytes, limits)
            _within(total_bytes, limits.snapshot_bytes, "snapshot_bytes", path)
        yield entry


def _within(amount: int, limit: int, name: str, path: str) -> None:
    if amount > limit:
        raise SnapshotRefused(
            f"{path[:200]!r} takes the workspace past {name} ({limit:,}). "
            "Delete what is not needed, or raise the limit."
        )
