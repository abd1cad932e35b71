import random

import pytest

from tests.audit.fuzz_targets import TARGETS, attempt, seeds

SPLICES = [b"", b"\x00", b"\x01", b"\xff" * 10, b"\xfe\xff\xff\xff\x0f", b"[" * 5000, b"9" * 30]


@pytest.mark.parametrize("target", TARGETS)
def test_mangled_bytes_meet_only_named_refusals(log, target):
    chance, samples = random.Random(8), seeds(target, log)
    for _ in range(1500):
        data = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            splice = chance.choice(SPLICES) if chance.random() < 0.3 else chance.randbytes(1)
            data[at : at + chance.choice([0, 1, 1, 1, 8])] = splice
        attempt(target, bytes(data))
