import re

import pytest

import remit
from tests.cluster import ROOT
from tests.compatibility import surface
from tests.compatibility.record import read
from tests.compatibility.test_releases import released

_IMPORT = re.compile(r"^from (remit\.[\w.]+) import (.+)$", re.MULTILINE)


@released
def test_a_program_written_against_each_release_still_has_all_that_it_used(release):
    assert list(surface.breaches(read(release, "surface"), surface.present())) == []


def test_all_that_the_package_exports_or_the_docs_import_is_listed():
    names = {f"remit.{name}" for name in remit.__all__}
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for module, members in _IMPORT.findall(page.read_text(encoding="utf-8")):
            names |= {f"{module}.{member}" for member in members.split(", ")}
    assert names - surface.listed().keys() == set()


def pay(cents, reason="late"): ...


@pytest.mark.parametrize(
    ("later", "breaches"),
    [
        (lambda cents, reason="late", note="": ..., []),
        (lambda cents=0, reason="late": ..., []),
        (lambda cents: ..., ["gone: pay: reason", "gone: pay: reason is at 1"]),
        (lambda cents, note="", reason="late": ..., ["gone: pay: reason is at 1"]),
        (lambda cents, reason: ..., ["new: pay: reason is required"]),
    ],
)
def test_a_signature_may_only_grow(later, breaches):
    before, after = (list(surface.signature("pay", each)) for each in (pay, later))
    assert list(surface.breaches(before, after)) == breaches
