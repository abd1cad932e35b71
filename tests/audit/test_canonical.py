import os
from pathlib import Path

import pytest

from remit.schemas.hashing import canonical, parse


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_canonical_json_reproduces_the_vectors_of_rfc_8785(name):
    if not (corpus := os.environ.get("REMIT_CORPUS")):
        pytest.skip("REMIT_CORPUS does not name the folder of test data")
    given, wanted = (Path(corpus, "rfc8785", side, f"{name}.json") for side in ("input", "output"))
    assert canonical(parse(given.read_bytes())) == wanted.read_bytes()
