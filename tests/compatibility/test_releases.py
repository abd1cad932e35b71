import pytest
from msgspec.structs import replace

from remit.kernel import evolve
from remit.schemas.operations import Executed
from tests.compatibility import archived, evidence, golden, schema_rules
from tests.compatibility.record import RELEASES, read, record

released = pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda it: it.name)


async def changed_by_replay(release, blobs):
    recorded = read(release, "digests")
    now = golden.digests(await golden.observations(read(release, "log"), blobs), recorded)
    return [name for name in recorded if now[name] != recorded[name]]


@released
def test_the_schemas_are_fully_compatible_with_each_release(release):
    assert list(schema_rules.breaches(read(release, "schemas"), schema_rules.present())) == []


@released
async def test_each_releases_log_replays_to_the_same_digests(release, tmp_path):
    assert await changed_by_replay(release, tmp_path) == []


@released
def test_each_releases_export_and_bundle_still_verify(release):
    for report in evidence.reports(release, read(release, "log")["throwaway_root_secret"]):
        assert report.faults == [] and report.effects > 0


@pytest.mark.parametrize("store", sorted(RELEASES.glob("*/store")), ids=lambda it: it.parent.name)
def test_each_releases_archive_and_legal_hold_still_open(store):
    for number, topic in enumerate(read(store.parent, "log")["events"]):
        segments = archived.segments_in(store, number)
        (segment,) = segments.between(0)
        assert segments.records(segment) == golden.records_of(topic)
        assert segment.decisions == len(topic)
        assert segment.peaks and segment.newest_ms and segment.next_command
    assert archived.holds_in(store).all() == [archived.HOLD]


async def test_a_recording_is_never_replaced_and_notices_a_changed_fold(tmp_path, monkeypatch):
    await record(release := tmp_path / "9.9")
    with pytest.raises(FileExistsError):
        await record(release)
    assert await changed_by_replay(release, tmp_path / "first") == []

    fold = evolve._FOLDS[Executed]

    def forgetful(session, event):
        fold(session, replace(event, result=None))

    monkeypatch.setitem(evolve._FOLDS, Executed, forgetful)
    assert await changed_by_replay(release, tmp_path / "second") == ["resumed runs"]


@pytest.mark.parametrize(
    ("later", "is_same"),
    [
        ([{"a": 1, "new": 0}, {"a": 2, "new": 0}], True),
        ([{"a": 2}, {"a": 1}], False),
        ([{"b": 1}, {"b": 2}], False),
        ([{"a": 1}], False),
        ([{"a": 1}, {"a": 2}, {"a": 3}], False),
    ],
)
def test_a_digest_allows_a_new_field_and_no_other_change(later, is_same):
    recorded = golden.digests({"rows": [{"a": 1}, {"a": 2}]})
    assert (golden.digests({"rows": later}, recorded) == recorded) is is_same
