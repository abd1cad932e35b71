import pytest

from remit.schemas.control import Applied, Granted, Halted, Resumed, Revoked
from remit.schemas.errors import RefusalError
from remit.schemas.keys import WORKER
from remit.schemas.sending import signed_change
from tests.kernel.scene import ADMIN, AGENT, CLERK, LEAD, NAMESPACE, START_MS, Scene, tool

CHANGES = [
    Applied(app="test", policy="", tools=()),
    Granted(key_id=f"{AGENT}:2"),
    Revoked(f"{LEAD}:1"),
    Halted("all"),
    Resumed("all"),
]


@pytest.mark.parametrize("by", [AGENT, WORKER, CLERK])
@pytest.mark.parametrize("change", CHANGES, ids=lambda change: type(change).__name__)
def test_only_a_human_in_the_right_role_changes_the_rules(change, by):
    with pytest.raises(RefusalError, match=r"only_humans_supervise|role_not_granted"):
        Scene().change(change, by=by)


def test_an_operator_halts_and_does_not_apply():
    scene = Scene().change(Halted("all"), by=LEAD)
    with pytest.raises(RefusalError, match="role_not_granted"):
        scene.change(CHANGES[0], by=LEAD)


@pytest.mark.parametrize(
    "terms",
    [
        Granted(key_id=f"{AGENT}:2", roles=("supervisor",)),
        Granted(key_id="system:decider:2"),
        Granted(key_id="support"),
    ],
    ids=["an agent with a role", "a second decider", "no key id"],
)
def test_a_grant_that_would_blur_who_is_who_is_void(terms):
    with pytest.raises(RefusalError, match="invalid_grant"):
        Scene().change(terms)


def test_a_revoked_key_cannot_be_granted_again():
    with pytest.raises(RefusalError, match="key_revoked"):
        Scene().change(Revoked(f"{AGENT}:1")).grant(AGENT)


def folded(scene, record, appended_ms=START_MS):
    offset = scene.control.offset + 1
    record = record._replace(offset=offset, appended_ms=appended_ms)
    scene.control = scene.control.after(record, scene.keyring)
    return void.code if (void := scene.control.voids.get(offset)) else None


def resume(scene):
    previous = scene.control.offset
    return signed_change(Resumed("all"), previous, scene.key_of(ADMIN), NAMESPACE, START_MS)


def test_an_old_record_published_again_is_void():
    scene = Scene()
    record = resume(scene)
    assert folded(scene, record) is None
    scene.change(Halted("all"))
    assert folded(scene, record) == "stale_control"
    assert scene.control.is_halted("support", "refund")


def test_garbage_neither_changes_the_rules_nor_voids_the_next_change():
    scene = Scene()
    record = resume(scene)
    assert folded(scene, record._replace(value=b"garbage")) == "bad_signature"
    assert folded(scene, record) is None


def test_an_author_cannot_backdate_past_a_grants_expiry():
    scene = Scene().grant(ADMIN, roles=("*",), expires_ms=START_MS + 1)
    assert folded(scene, resume(scene), appended_ms=START_MS + 1) == "grant_expired"


@pytest.mark.parametrize(
    "spec",
    [
        {"args_schema": "{"},
        {"args_schema": '{"type": "nothing"}'},
        {"args_schema": '{"$ref": "#/$defs/Missing"}'},
        {"facts_schema": '{"properties": 5}'},
        {"groups": ("refund",)},
    ],
    ids=str,
)
def test_a_broken_manifest_is_void_and_stops_no_decider(spec):
    with pytest.raises(RefusalError, match="invalid_policy"):
        Scene(tool(**spec))


def test_an_old_tool_version_is_kept_for_the_operations_under_it():
    control = Scene().apply(tools=(tool(version="refund-2"),)).control
    assert control.versions.keys() == {"refund-1", "refund-2"}
