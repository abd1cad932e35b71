import re

import pytest

from remit.schemas.errors import RemitError
from remit.streams.settings import Settings
from tests.cluster import ROOT

PAGE = (ROOT / "docs/settings.md").read_text()


def test_the_page_has_every_setting_with_its_default():
    rows = re.findall(r"(?m)^\| `REMIT_(\w+)` \| (?:`(.+?)` )?\|", PAGE)
    documented = {name.lower(): default for name, default in rows}
    assert documented.keys() == Settings.model_fields.keys()
    for name, field in Settings.model_fields.items():
        assert (
            documented[name].lower() == str("" if field.default is None else field.default).lower()
        )


def test_the_page_has_every_variable_that_is_read_directly():
    sources = "".join(file.read_text() for file in ROOT.glob("[!.tb]*/**/*.py"))
    read = set(re.findall(r'environ(?:\.get\(|\[)"(REMIT_\w+)"', sources)) - {"REMIT_CORPUS"}
    assert "REMIT_CACHE" in read
    assert read <= set(re.findall(r"(?m)^\| `(REMIT_\w+)`", PAGE))


@pytest.mark.parametrize(
    ("name", "value"),
    [("HTTP_PORT", "87000"), ("ROOT_SECRET", "too-short"), ("KAFKA_MECHANISM", "GSSAPI")],
)
def test_a_bad_value_is_named_and_not_quoted(name, value, monkeypatch, tmp_path):
    monkeypatch.setenv(f"REMIT_{name}", value)
    with pytest.raises(RemitError, match=f"^REMIT_{name}: ") as error:
        Settings.load(home=tmp_path)
    assert value not in str(error.value)
