"""A release's archive, which is a user's only copy of what Kafka has let go, and a legal hold."""

from remit.kernel.partition.ledger import Position
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.storage.archive import Files, Segments, archive_folder, row_of
from remit.storage.legal_holds import LegalHold, LegalHolds

HOLD = LegalHold("audit", ("held", "bill-*"), "The letter of 3 March", placed_ms=1)


def segments_in(folder, partition):
    return Segments(Files(folder), archive_folder("remit", "golden"), "events", partition)


def holds_in(folder):
    return LegalHolds(Files(folder), "remit")


def keep(partitions, folder):
    for number, records in enumerate(partitions):
        segments, at, rows = segments_in(folder, number), Position(), []
        for record in records:
            at.advance(decision := decode(record.value, Decision), record.value)
            rows.append(row_of(record, decision))
        place = {"newest_ms": at.now_ms, "next_command": at.next_command, "peaks": at.peaks}
        segments.publish(segments.write(0, rows, decisions=at.index, **place))
    holds_in(folder).place(HOLD)
