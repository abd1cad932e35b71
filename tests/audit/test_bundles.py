import json

import pytest
from click.testing import CliRunner

from remit.cli import main
from remit.insight.audit.bundle import make_bundle, read_bundle, verify_bundle
from remit.storage.seals import SealKey
from remit.storage.vault import Vault
from tests.audit.logs import HOME, KEY, SESSION


@pytest.fixture
def data(log):
    return make_bundle(SESSION, log.home, log.seals[HOME], Vault(log.blobs))


def test_a_bundle_proves_itself_with_only_the_public_key(data, tmp_path):
    (file := tmp_path / "ticket.json").write_bytes(data)
    run = CliRunner(env={"REMIT_HOME": str(tmp_path), "REMIT_ROOT_SECRET": None}).invoke
    report = json.loads(run(main, ["verify", str(file), "--key", KEY.public, "--json"]).stdout)
    assert (report["ok"], report["sessions"], report["effects"]) == (True, 1, 2)

    stranger = run(main, ["verify", str(file), "--key", SealKey("other", "remit").public])
    assert stranger.exit_code == 1 and "untrusted_seal" in stranger.stdout
    keyless = run(main, ["verify", str(file)])
    assert keyless.exit_code == 1 and "pass that as --key" in keyless.stderr


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda it: it["decisions"].pop(2), "broken_chain"),
        (lambda it: it["decisions"].pop(), "cut_off"),
        (lambda it: it["decisions"].reverse(), "broken_chain"),
        (lambda it: it["decisions"][1]["proof"].reverse(), "bad_proof"),
        (
            lambda it: it["decisions"][1].update(decision=it["decisions"][2]["decision"]),
            "bad_proof",
        ),
        (lambda it: it["seal"].update(root="0" * 64), "bad_seal"),
        (lambda it: it.update(session="another"), "out_of_place"),
        (lambda it: it.update(decisions=[], length=0), "cut_off"),
        (lambda it: it["blobs"].clear(), "payload_missing"),
        (lambda it: it.update(blobs=dict.fromkeys(it["blobs"], "AAAA")), "bad_payload"),
    ],
)
def test_an_edited_bundle_is_refused(data, edit, code):
    edit(plain := json.loads(data))
    report = verify_bundle(read_bundle(json.dumps(plain).encode()), [KEY.public])
    assert [fault.code for fault in report.faults] == [code]
