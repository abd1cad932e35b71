"""Verifying a whole namespace in one pass."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from remit.insight.audit.control_seals import check_control
from remit.insight.audit.faults import Fault, Flaw, Repair, Report
from remit.insight.audit.partitions import PartitionAudit
from remit.insight.audit.scratch import Scratch
from remit.insight.audit.sessions import SessionAudit
from remit.insight.audit.sources import Cluster, Source
from remit.kernel.partition.pardons import pardons_in
from remit.schemas.envelopes import Record
from remit.schemas.keys import Keyring
from remit.schemas.pardons import Pardoned
from remit.storage.archive import ArchiveDamaged
from remit.storage.seals import Seal
from remit.storage.vault import Vault
from remit.streams.log import LostRecords
from remit.streams.settings import Settings

Progress = Callable[[int, int], None]  # offsets read, and offsets in all

RETIRED_CHECKPOINTS = (
    "Who deleted decisions before the last rotation: only a retired root secret signs for that."
)


@dataclass(frozen=True)
class Trust:
    """What the auditor brings. Once `keys` names any, a seal under another key is a fault."""

    keyring: Keyring | None = None
    keys: Collection[str] = ()
    kept: Sequence[Seal] = ()
    own_keys: Collection[str] = ()

    @classmethod
    def of(
        cls, settings: Settings, keys: Collection[str] = (), kept: Sequence[Seal] = ()
    ) -> "Trust":
        keyring = settings.keyring() if settings.root_secret else None
        return cls(keyring, keys, kept, settings.seal_keys())

    @property
    def signers(self) -> set[str]:
        return set(self.keys) or {*self.own_keys, *(seal.key for seal in self.kept)}


def verify(source: Source, trust: Trust, progress: Progress = lambda *_: None) -> Report:
    report, signers = Report(source.namespace), trust.signers
    seals = [seal for seal in (*source.seals, *trust.kept) if _is_fit(seal, source, trust, report)]
    control = list(source.records("control", 0))
    changes = control if trust.keyring else []
    pardons = list(dict.fromkeys(pardons_in(changes, trust.keyring)))  # anyone can repeat one
    pardoned, report.repairs = [mark for each in pardons for mark in each.marks], _repairs(pardons)
    blob = Vault(source.blobs).stored if source.blobs else None
    for number in range(source.partitions):
        own = [seal for seal in seals if seal.partition == number and seal.size]
        with closing(Scratch()) as scratch:
            sessions = SessionAudit(report, scratch, blob)
            audit = PartitionAudit(
                source, number, own, trust.kept, sessions, trust.keyring, changes, pardoned
            )
            try:
                fault = audit.first_fault(_events(source, number, progress))
            except LostRecords as lost:
                fault = Fault(Flaw.CUT_OFF, str(lost), number)
            except ArchiveDamaged as damage:
                fault = Fault(Flaw.BAD_ARCHIVE, str(damage), number)
        report.faults += [fault] if fault else []
        if isinstance(source, Cluster):
            report.faults += (it for it in source.archive_faults(number) if it != fault)
        if audit.has_retired_checkpoint:
            report.cannot(RETIRED_CHECKPOINTS)
        held = [] if fault else audit.held
        report.sealed += max((seal.size for seal in held if seal.key in signers), default=0)
        report.grew_from += max((seal.size for seal in held if seal in trust.kept), default=0)

    if not trust.keyring:
        report.cannot("Signatures, grants and halts: they take REMIT_ROOT_SECRET.")
    check_control(control, seals, signers, report)
    for key in sorted({seal.key for seal in seals} - signers):
        report.cannot(f"Who holds {key}, which signed seals. If you know it, pass it as --key.")
    if not report.faults and (unsealed := report.decisions - report.sealed):
        report.cannot(
            f"Whether the {unsealed:,} decisions under no trusted seal are all there were."
        )
    if not trust.kept:
        report.cannot("Whether the log and its seals were rewritten together. Pass an old --seal.")
    return report


def _repairs(pardons: Sequence[Pardoned]) -> list[Repair]:
    """A large repair takes several records."""
    repairs: dict[tuple[str, int, str], Repair] = {}
    for pardon in pardons:
        step = pardon.by, pardon.at_ms, pardon.reason
        repair = repairs.setdefault(step, Repair(*step))
        repair.decisions += len(pardon.marks)
        repair.sessions = sorted({*repair.sessions, *(mark.session for mark in pardon.marks)})
        repair.seal_keys += pardon.seal_keys
    return list(repairs.values())


def _is_fit(seal: Seal, source: Source, trust: Trust, report: Report) -> bool:
    what = f"the seal over {seal.size:,} decisions"
    if not seal.is_signed:
        flaw, detail = Flaw.BAD_SEAL, f"{what} does not match its signature"
    elif trust.keys and seal.key not in trust.keys:
        flaw, detail = Flaw.UNTRUSTED_SEAL, f"{what} is signed by {seal.key}"
    elif seal.namespace != source.namespace:
        flaw, detail = Flaw.BAD_SEAL, f"{what} is for the namespace {seal.namespace}"
    elif seal.partition >= source.partitions:
        flaw, detail = Flaw.CUT_OFF, f"{what} is for a partition that is gone"
    else:
        return True
    if all((fault.code, fault.partition) != (flaw, seal.partition) for fault in report.faults):
        report.faults.append(Fault(flaw, detail, seal.partition))
    return False


def _events(source: Source, number: int, progress: Progress) -> Iterator[Record]:
    before, total = sum(source.ends[each] for each in range(number)), sum(source.ends.values())
    for count, record in enumerate(source.records("events", number)):
        if count % 1000 == 0:
            progress(before + record.offset, total)
        yield record
    progress(before + source.ends[number], total)
