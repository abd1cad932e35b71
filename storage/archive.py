"""The archive: old records of a topic, as Avro container files in the blob store.

    archive/NAMESPACE/LOG/TOPIC/PARTITION/START-HASH.avro    the records from offset START
    archive/NAMESPACE/LOG/TOPIC/PARTITION/START.json         their manifest
    archive/NAMESPACE/LOG/deletions/N                        retention has made N revisions in all

A segment exists once its manifest does. A manifest is written after its file, and only if no other
has that START, so neither a crash nor a second archiver can leave a gap or an overlap.
Retention writes a segment again as a new revision, in the same way: both names then end in `.N`
before the suffix, and the highest manifest counts.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import Any, Literal

import msgspec

from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.hashing import sha256
from remit.storage.blobs import Blobs, BlobStoreUnavailable

Archived = Literal["events", "commands"]

_MANIFEST = re.compile(r"(\d{16})(?:\.(\d+))?\.json\Z")
_FILE = re.compile(r"(\d{16})-[0-9a-f]{16}(?:\.(\d+))?\.avro")  # or a dead writer's draft of one

_TYPES = {"partition": "int", "offset": "long", "appended_ms": "long"}
_TYPES |= {"key": "bytes", "value": "bytes"}
# Copied out of a decision's value, for tools that cannot decode it. Remit never reads them.
_PLAIN = ("session", "actor", "command_type", "outcome", "refusal")
_FIELDS = {
    **{name: _TYPES.get(name, ["null", "bytes"]) for name in Record._fields},
    **{name: ["null", "string"] for name in _PLAIN},
    "events": {"type": "array", "items": "string"},
}
_SCHEMA = {
    "type": "record",
    "name": "remit.ArchivedRecord",
    "doc": "A Kafka record. Its value is Confluent-framed Avro, whose schemas are in schemas/.",
    "fields": [{"name": name, "type": kind} for name, kind in _FIELDS.items()],
}


class ArchiveDamaged(RemitError):
    """Whatever needs the file waits, since it may be put back."""

    def __init__(self, path: str, how: str) -> None:
        super().__init__(f"The archive's file {path} {how}. Put it back from a backup.")


class Segment(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Every committed record from offset `start` up to `end`. Its last is at `end - 1`."""

    format: Literal["remit.segment/1"]
    start: int
    end: int
    records: int
    file: str
    sha256: str
    revision: int = 0
    withheld: tuple[int, ...] = ()  # offsets whose command Kafka may have, but this leaves out
    # Only of events. Each says where the partition stands after the last decision.
    decisions: int = 0
    newest_ms: int = 0
    next_command: int = 0
    peaks: bytes = b""
    withheld_commands: tuple[int, ...] = ()  # their offsets on the commands topic


class Files(Blobs):
    """Objects under their own paths, where other tools look for them. Remit chooses each path."""

    def get_file(self, path: str) -> bytes | None:
        return self._found(self._storage.read, path)

    def create_file(self, path: str, data: bytes) -> bool:
        with self._while_there():
            return self._storage.create(path, data)

    def delete_file(self, path: str) -> None:
        with self._while_there():
            self._storage.delete(path)

    def files_in(self, folder: str) -> list[str]:
        return sorted(key.removeprefix(folder) for key in self._keys_under(folder.rstrip("/")))


def archive_folder(namespace: str, events_id: str) -> str:
    """Offsets mean something in one topic only, so a restored namespace begins a new archive."""
    return f"archive/{namespace}/{sha256(events_id.encode())[:8].hex()}/"


def deletions_in(url: str, namespace: str, events_id: str) -> int:
    """It rises each time that retention has deleted something. A store that is away gives 0."""
    try:
        names = Files(url).files_in(f"{archive_folder(namespace, events_id)}deletions/")
    except BlobStoreUnavailable:
        return 0
    return max(map(int, filter(str.isdecimal, names)), default=0)


class Segments:
    """One partition of one topic."""

    def __init__(self, files: Files, root: str, topic: Archived, partition: int) -> None:
        self.files, self.topic, self.partition = files, topic, partition
        self.folder = f"{root}{topic}/{partition}/"
        self._revisions: dict[int, int] = {}  # by start, as last listed

    def starts(self) -> list[int]:
        found = filter(None, map(_MANIFEST.match, self.files.files_in(self.folder)))
        self._revisions = dict(sorted((int(it[1]), int(it[2] or 0)) for it in found))
        return list(self._revisions)

    def revisions(self) -> int:
        return sum(self._revisions[start] for start in self.starts())

    def at(self, start: int) -> Segment:
        path = self._manifest(start, revision := self._revisions.get(start, 0))
        if (stored := self.files.get_file(path)) is None:
            raise ArchiveDamaged(path, "is missing")
        try:
            checked = msgspec.json.decode(stored, type=_Checked)
            if sha256(bytes(checked.segment)).hex() == checked.sha256:
                segment = msgspec.json.decode(checked.segment, type=Segment)
                if start == segment.start < segment.end and revision == segment.revision:
                    return segment
        except (msgspec.DecodeError, UnicodeError):
            pass
        raise ArchiveDamaged(path, "has been changed")

    def last(self) -> Segment | None:
        return self.at(starts[-1]) if (starts := self.starts()) else None

    def holding(self, offset: int, starts: Sequence[int] | None = None) -> Segment:
        starts = self.starts() if starts is None else starts
        segment = self.at(starts[place - 1] if (place := bisect_right(starts, offset)) else 0)
        while segment.end <= offset:  # its manifest is missing, or newer than the listing
            segment = self.at(segment.end)
        return segment

    def between(self, start: int, stop: int | None = None) -> Iterator[Segment]:
        """Those that hold these offsets, with no gap. With no `stop`, up to the archive's end."""
        starts = self.starts()
        if stop is None:
            stop = starts[-1] + 1 if starts else 0
        at = starts[place - 1] if (place := bisect_right(starts, start)) else 0
        while at < stop:
            segment = self.at(at)
            if (at := segment.end) > start:
                yield segment

    def stored(self, segment: Segment) -> bytes:
        path = self.folder + segment.file
        if (data := self.files.get_file(path)) is None:
            raise ArchiveDamaged(path, "is missing")
        if sha256(data).hex() != segment.sha256:
            raise ArchiveDamaged(path, "has been changed")
        return data

    def records(self, segment: Segment) -> list[Record]:
        return records_in(self._latest(segment))

    def _latest(self, segment: Segment) -> bytes:
        try:
            return self.stored(segment)
        except ArchiveDamaged:
            self.starts()
            if (now := self.at(segment.start)).revision <= segment.revision:
                raise
            return self._latest(now)  # retention has replaced it meanwhile

    def damage(self, trimmed_to: int) -> Iterator[ArchiveDamaged]:
        """Check every file. If there is an archive at all, it must hold what Kafka has trimmed."""
        starts, due = self.starts(), 0
        for start in starts:
            if due not in (start, -1):
                yield ArchiveDamaged(self._manifest(due), "is missing")
            try:
                due = -1  # unknown, if this manifest cannot be read
                due = (segment := self.at(start)).end
                self._latest(segment)
            except ArchiveDamaged as damage:
                yield damage
        if 0 <= due < trimmed_to and self.files.files_in(self.folder):
            yield ArchiveDamaged(self._manifest(due), "is missing")

    def write(self, start: int, rows: Sequence[dict[str, Any]], **more: Any) -> Segment:
        """Store the file. It is no part of the archive until it is published."""
        digest = sha256(data := avro_file(rows)).hex()
        name = f"{start:016}-{digest[:16]}.avro"
        self.files.create_file(self.folder + name, data)
        return Segment(
            format="remit.segment/1",
            start=start,
            end=rows[-1]["offset"] + 1,
            records=len(rows),
            file=name,
            sha256=digest,
            **more,
        )

    def publish(self, segment: Segment) -> bool:
        """False if another archiver was first."""
        self.stored(segment)
        body = msgspec.json.encode(segment)
        checked = msgspec.json.encode(_Checked(msgspec.Raw(body), sha256(body).hex()))
        return self.files.create_file(self._manifest(segment.start, segment.revision), checked)

    def revise(self, segment: Segment, rows: Sequence[dict[str, Any]], **more: Any) -> None:
        """Put these rows in its place, for good. They are read back before the old file goes."""
        digest, revision = sha256(data := avro_file(rows)).hex(), segment.revision + 1
        name = f"{segment.start:016}-{digest[:16]}.{revision}.avro"
        self.files.create_file(self.folder + name, data)
        fields = {"records": len(rows), "file": name, "sha256": digest, "revision": revision}
        revised = msgspec.structs.replace(segment, **fields, **more)
        if records_in(self.stored(revised)) != list(map(_record, rows)):
            raise ArchiveDamaged(self.folder + name, "does not hold what was written")
        if not self.publish(revised):
            raise RemitError("Another archiver is deleting from this partition.")
        self._revisions[segment.start] = revision
        self.files.delete_file(self.folder + segment.file)

    def sweep(self) -> None:
        """Delete each file that can never count: it was revised, or its archiver died or lost."""
        by_start: dict[int, dict[str, int]] = {}
        for found in filter(None, map(_FILE.match, self.files.files_in(self.folder))):
            by_start.setdefault(int(found[1]), {})[found.string] = int(found[2] or 0)
        end = last.end if (last := self.last()) else 0
        for start, revisions in by_start.items():
            if start < end and (len(revisions) > 1 or start not in self._revisions):
                self.stored(rightful := self.holding(start))
                for name, revision in revisions.items():
                    if name != rightful.file and revision <= rightful.revision:
                        self.files.delete_file(self.folder + name)

    def _manifest(self, start: int, revision: int = 0) -> str:
        return f"{self.folder}{start:016}{f'.{revision}' if revision else ''}.json"


class _Checked(msgspec.Struct):
    segment: msgspec.Raw
    sha256: str


def row_of(record: Record, decision: Decision | None = None) -> dict[str, Any]:
    plain = {name: getattr(decision, name, None) for name in _PLAIN}
    events = [message.type for message in decision.events] if decision else []
    return record._asdict() | plain | {"events": events}


def avro_file(rows: Iterable[dict[str, Any]]) -> bytes:
    import fastavro  # slow to load, and most processes never need it

    fastavro.writer(out := BytesIO(), _SCHEMA, rows, codec="deflate", sync_interval=1 << 18)
    return out.getvalue()


def records_in(data: bytes) -> list[Record]:
    import fastavro

    rows: Iterable[Any] = fastavro.reader(BytesIO(data))
    return list(map(_record, rows))


def _record(row: dict[str, Any]) -> Record:
    return Record._make(map(row.get, Record._fields))
