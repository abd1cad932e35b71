import re
from pathlib import Path

from remit.apps.prove.changes import loosenings
from remit.apps.prove.promises import proofs
from tests.prove.support import SMALL, desk, prover_of

PAGE = (Path(__file__).parents[2] / "docs" / "passkeys.md").read_text()
[RULE] = re.findall(r"```cedar\n(.*?)```", PAGE, re.DOTALL)
[PROMISE] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def prover(folder, policy):
    exec(PROMISE, {"app": (app := desk(folder, policy))})
    return prover_of(app.manifest())


def test_the_promise_on_the_page_is_proved_with_its_rule_and_broken_without(tmp_path):
    strict, lax = prover(tmp_path, SMALL + RULE), prover(tmp_path, SMALL)
    assert [it.finding for it in proofs(strict)] == ["proved"]
    [broken], [looser] = proofs(lax), loosenings(strict, lax)
    assert broken.example.approved_without_passkey and looser.example.approved_without_passkey
    assert loosenings(lax, strict) == []
