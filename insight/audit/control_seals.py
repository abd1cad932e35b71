"""Checking the control topic against the seals. It takes no secret."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate

from remit.insight.audit.faults import Fault, Flaw, Report
from remit.policy.control.state import chained
from remit.schemas.envelopes import Record
from remit.storage.seals import Seal


def check_control(
    control: Sequence[Record], seals: Iterable[Seal], signers: Container[str], report: Report
) -> None:
    signed = [record for record in control if record.signature]
    offsets, chains = [it.offset for it in signed], list(accumulate(signed, chained, initial=b""))
    parts = [(seal.control, seal.key) for seal in seals if seal.control]
    for part, key in sorted(parts, key=lambda each: each[0].offset):
        count = bisect_right(offsets, part.offset)
        if chains[count].hex() != part.chain:
            is_cut = not control or control[-1].offset < part.offset
            flaw, what = (Flaw.CUT_OFF, "ends") if is_cut else (Flaw.SEAL_MISMATCH, "was changed")
            detail = f"the control topic {what} before its offset {part.offset + 1:,}"
            report.faults.append(Fault(flaw, f"{detail}, up to which a seal covers it"))
            return
        if key in signers:
            report.control_sealed = count
    if unsealed := len(signed) - report.control_sealed:
        what = f"the {unsealed:,} control records under no trusted seal"
        report.cannot(f"Whether {what}, with their tools, grants and halts, were rewritten.")
