import hashlib
import json
import os
from pathlib import Path

import pytest

from remit.schemas.errors import RefusalError
from remit.schemas.hashing import canonical, digest, operation_key, parse


@pytest.mark.skipif("REMIT_CORPUS" not in os.environ, reason="REMIT_CORPUS names no data folder")
@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_canonical_json_matches_the_published_vectors(name):
    folder = Path(os.environ["REMIT_CORPUS"]) / "rfc8785"
    given, expected = (
        (folder / side / f"{name}.json").read_bytes() for side in ("input", "output")
    )
    assert canonical(parse(given)) == expected


@pytest.mark.parametrize(
    "value",
    [2**53, -(2**53), 1e16, float("nan"), float("inf"), "\ud800", {1: 2}, b"x", {"a": {1}}],
    ids=ascii,
)
def test_a_value_that_would_not_come_back_the_same_is_refused(value):
    with pytest.raises(RefusalError, match="bad_payload"):
        canonical(value)


@pytest.mark.parametrize("value", [2**53 - 1, 1e21, 0.1, -0.0, 5.0, "😀"])
def test_what_is_written_can_be_read_and_written_again(value):
    assert canonical(parse(canonical(value))) == canonical(value)


def test_nesting_has_a_limit():
    canonical(json.loads("[" * 64 + "]" * 64))
    with pytest.raises(RefusalError, match="nested more than 64 deep"):
        canonical(json.loads("[" * 65 + "]" * 65))


def test_hash_inputs_cannot_run_together():
    assert len({digest("p", "ab", "c"), digest("p", "a", "bc"), digest("pa", "b", "c")}) == 3


def test_an_operations_key_is_fixed_for_good():
    hashed = b"\0\0\0\x0fremit.operation" + b"".join(b"\0\0\0\1%c" % each for each in b"nsatx")
    assert operation_key(*"nsatx") == hashlib.sha256(hashed).hexdigest()[:32]
