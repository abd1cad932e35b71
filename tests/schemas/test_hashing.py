import hashlib
import itertools
import json
import os
from pathlib import Path

import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remit.schemas.errors import RefusalError
from remit.schemas.hashing import canonical, digest, keyed, operation_key, parse, signed_with

_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.floats(-9, 9) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@pytest.mark.skipif("REMIT_CORPUS" not in os.environ, reason="REMIT_CORPUS names no data folder")
@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_canonical_json_matches_the_published_vectors(name):
    folder = Path(os.environ["REMIT_CORPUS"]) / "rfc8785"
    typed, expected = (
        (folder / side / f"{name}.json").read_bytes() for side in ("input", "output")
    )
    assert canonical(parse(typed)) == expected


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


@settings(derandomize=True, database=None, deadline=None)
@given(_VALUES)
@example({chr(n): chr(n) for n in reversed(range(128))})
@example({"\ufb33": 1, "😀": 2})  # UTF-16 sorts these the other way
@example([5.0, "\u2028\x80"])
def test_the_quick_way_gives_the_bytes_of_the_reference_library(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_a_remembered_key_signs_like_a_new_one():
    for secret, namespace, data in itertools.product([b"a", b"b"], "mn", [b"", b"x", b"x"]):
        assert signed_with(secret, "p", namespace, data) == keyed(secret, "p", namespace, data)


def test_nesting_has_a_limit():
    canonical(json.loads("[" * 64 + "]" * 64))
    with pytest.raises(RefusalError, match="nested more than 64 deep"):
        canonical(json.loads("[" * 65 + "]" * 65))


def test_hash_inputs_cannot_run_together():
    assert len({digest("p", "ab", "c"), digest("p", "a", "bc"), digest("pa", "b", "c")}) == 3


def test_an_operations_key_is_fixed_for_good():
    hashed = b"\0\0\0\x0fremit.operation" + b"".join(b"\0\0\0\1%c" % each for each in b"nsatx")
    assert operation_key(*"nsatx") == hashlib.sha256(hashed).hexdigest()[:32]
