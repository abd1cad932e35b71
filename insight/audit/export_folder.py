"""A whole namespace as a folder: an Avro container file for each partition, and the blobs."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

import fastavro
import msgspec

from remit.insight.audit.faults import Flaw, expect
from remit.insight.audit.sources import Kept, Source
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.model import Count
from remit.schemas.vault import KEYS
from remit.storage.blobs import MARKS, SEALS, SNAPSHOTS, BlobError, Blobs
from remit.storage.seals import Hash, dump_seals, seal_folder, stored_seals
from remit.storage.subjects import PERSONAL

MANIFEST = "manifest.json"
COPIES = "copies/"  # in the blob store: each export that took erasure keys, and which

_FIELDS = {
    "partition": "int",
    "key": "bytes",
    "value": "bytes",
    "signature": ["null", "bytes"],
    "offset": "long",
    "appended_ms": "long",
}
# A command that came by the direct route, which no topic holds. Older exports lack this field.
_COMMAND = {"name": "command", "type": ["null", "bytes"], "default": None}
_SCHEMA = {
    "type": "record",
    "name": "remit.StoredRecord",
    "doc": "A Kafka record, byte for byte. Its value is Confluent-framed Avro.",
    "fields": [*({"name": name, "type": kind} for name, kind in _FIELDS.items()), _COMMAND],
}


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["remit.export/1"]
    namespace: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,63}\Z")]
    at_ms: Count
    ends: Annotated[list[Count], msgspec.Meta(min_length=1)]  # of each partition's events
    has_keys: bool
    files: dict[str, Hash]


class Copy(msgspec.Struct, frozen=True):
    folder: str
    at_ms: int
    keys: list[str]


class Export:
    """An export, as a `Source`."""

    def __init__(self, folder: Path) -> None:
        try:
            text = (folder / MANIFEST).read_text(encoding="utf-8-sig")
            self.manifest = msgspec.json.decode(text, type=Manifest)
        except (OSError, UnicodeError, msgspec.DecodeError) as error:
            why = f"{folder} is no export ({error}). Make one with: remit export --all -o FOLDER"
            raise RemitError(why) from None
        self._folder, self.namespace = folder, self.manifest.namespace
        self.ends, self.partitions = dict(enumerate(self.manifest.ends)), len(self.manifest.ends)
        self.blobs: Blobs | None = Blobs(folder / "blobs")
        self.seals = stored_seals(self.blobs, self.namespace)
        for name in _files(self.partitions):
            is_whole = (folder / name).is_file()
            is_whole = is_whole and _hash(folder / name) == self.manifest.files.get(name)
            expect(is_whole, Flaw.BAD_EXPORT, f"{name} is missing or changed; copy it again")

    def records(self, topic: Kept, partition: int) -> Iterator[Record]:
        with (self._folder / _file(topic, partition)).open("rb") as file:
            try:
                rows: Iterable[Any] = fastavro.reader(file)
                for row in rows:
                    stored, place = (row[name] for name in _FIELDS), None
                    yield msgspec.convert([*stored, place, row.get("command")], Record)
            except Exception as error:  # fastavro and its codecs raise many kinds
                expect(False, Flaw.BAD_EXPORT, f"{file.name} is unreadable: {error!r:.200}")


def write_export(source: Source, folder: Path, now_ms: int, *, with_keys: bool) -> Manifest:
    """The folder appears whole or not at all."""
    if folder.exists():
        raise RemitError(f"{folder} already exists. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(".draft", f"{folder.name}.", folder.parent))
    try:
        for number in range(source.partitions):
            _write_partition(source, number, draft)
        _write(draft / _file("control", 0), source.records("control", 0))
        _write_blobs(source, Blobs(draft / "blobs"), folder if with_keys else None, now_ms)
        files = {name: _hash(draft / name) for name in _files(source.partitions)}
        ends = [source.ends[number] for number in range(source.partitions)]
        manifest = Manifest("remit.export/1", source.namespace, now_ms, ends, with_keys, files)
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return manifest


def copy_blobs(source: Blobs, target: Blobs, names: Iterable[str]) -> None:
    """Every blob, and these named objects unless the target has its own."""
    for digest in source.digests():
        try:
            target.has(digest) or target.put(source.get(digest))
        except BlobError as error:
            raise RemitError(str(error)) from None
    for name in names:
        if (data := source.read(name)) is not None:
            target.create(name, data)


def _write_partition(source: Source, number: int, folder: Path) -> None:
    """An unanswered command is left out: a restored decider would act on it."""
    answered = -1

    def events() -> Iterator[Record]:
        nonlocal answered
        for record in source.records("events", number):
            offset = decode(record.value, Decision).command_offset
            answered = answered if offset is None else offset
            yield record

    _write(folder / _file("events", number), events())
    commands = takewhile(lambda it: it.offset <= answered, source.records("commands", number))
    _write(folder / _file("commands", number), commands)


def _write_blobs(source: Source, target: Blobs, keys_go_to: Path | None, now_ms: int) -> None:
    for number in {seal.partition for seal in source.seals}:  # those no newer than the events
        own = dump_seals(seal for seal in source.seals if seal.partition == number)
        target.write(f"{seal_folder(source.namespace, number)}exported-{now_ms}", own)
    if source.blobs is None:
        if keys_go_to:
            raise RemitError("There is no blob store to take keys from. Set REMIT_BLOBS.")
        return
    left_out = (MARKS, SEALS, SNAPSHOTS, *(() if keys_go_to else PERSONAL))
    names = [name for name in source.blobs.names() if not name.startswith(left_out)]
    if keys_go_to:  # noted first, so that no copy is ever unknown to an erasure
        copy = Copy(str(keys_go_to.resolve()), now_ms, [n for n in names if n.startswith(KEYS)])
        for store in (source.blobs, target):
            store.write(f"{COPIES}{now_ms}", msgspec.json.encode(copy))
    copy_blobs(source.blobs, target, names)


def _write(path: Path, records: Iterable[Record]) -> None:
    with path.open("wb") as file:
        fastavro.writer(file, _SCHEMA, (record._asdict() for record in records), codec="deflate")


def _file(topic: Kept, partition: int) -> str:
    return f"{topic}-{partition}.avro"


def _files(partitions: int) -> list[str]:
    shared: tuple[Kept, ...] = ("events", "commands")
    return [_file("control", 0), *(_file(t, n) for t in shared for n in range(partitions))]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
