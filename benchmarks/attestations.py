"""What a decision's attestation costs: CPU time to make it and to check it, and its size.

    uv run python -m benchmarks.attestations

It needs no server. Each time is the least of several rounds, so a busy machine changes it little.
"""

import secrets
import time
from collections.abc import Callable
from functools import partial

from remit.kernel.partition.attestations import attested, is_attested
from remit.schemas.envelopes import Record
from remit.schemas.keys import Keyring
from remit.schemas.public_keys import is_signed

DECISIONS, DECISION_BYTES, ROUNDS = 1024, 600, 9
KEYRING = Keyring(secrets.token_hex(32), "bench")


def each_us(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        is_signed.cache_clear()
        began_s = time.process_time()
        work()
        times.append(time.process_time() - began_s)
    return min(times) / DECISIONS * 1e6


def attest_all(records: list[Record], size: int) -> list[Record]:
    batches = (records[start : start + size] for start in range(0, DECISIONS, size))
    return [record for batch in batches for record in attested(batch, KEYRING)]


def check_all(records: list[Record]) -> None:
    public_key = KEYRING.signing_key.public
    assert all(is_attested(record, KEYRING.namespace, public_key) for record in records)


def main() -> None:
    values = (secrets.token_bytes(DECISION_BYTES) for _ in range(DECISIONS))
    records = [Record(0, b"s", value, None, offset) for offset, value in enumerate(values)]
    print("| Decisions in an append | To make, µs | To check, µs | Bytes |\n|---|---|---|---|")
    for size in (1, 4, 16, 64):
        signed = attest_all(records, size)
        make, check = (
            each_us(partial(attest_all, records, size)),
            each_us(partial(check_all, signed)),
        )
        print(f"| {size} | {make:.0f} | {check:.0f} | {len(signed[0].attestation or b'')} |")


if __name__ == "__main__":
    main()
