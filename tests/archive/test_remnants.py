"""What retention leaves of a session is still in the books, and still within an erasure's reach."""

from typing import Annotated

import pytest

import remit
from remit.insight.audit.mentions import remains
from remit.projections.engine.builds import open_builds
from remit.projections.queries.views import Views
from remit.storage.blobs import Blobs
from remit.storage.subjects import Subject
from remit.streams.checks.blob_store import missing_keys
from tests.archive.support import archive, changed, digests, whole
from tests.audit.verbs import cli
from tests.cluster import running
from tests.streams.support import session_on

NOW = {"trim_after_days": 0, "retention_days": 0}


@pytest.fixture
def release(tmp_path):
    (policy := tmp_path / "a.cedar").write_text("@unattended permit (principal, action, resource);")

    def release(name="deposits", view="returned", version=1):
        app = remit.App(name, policy=policy)

        @app.external(idempotent=True)
        async def give_back(flat: str, email: Annotated[str | None, remit.Personal()]) -> None: ...

        @app.view(name=view, version=version, by="flat", types=["remit.Executed"])
        def returned(to: list[str | None] | None, event: remit.ViewEvent) -> list[str | None]:
            return [*(to or []), event.operation["args"]["email"]]

        return app

    return release


async def give_back(client, session, email=None, **more):
    async with client.task(session, agent="clerk", **more) as run:
        await run.step("deposit").call("give_back", flat=f"Flat of {session}", email=email)


@pytest.fixture
async def history(release, settings):
    async with running(release(), settings) as client:
        await give_back(client, "pat", "pat@example.com")
        await give_back(client, "lease-2", subject="mia")
        for name in ("pat", "lease-2"):
            await client.human().close_session(name)
    await archive(settings)
    async with running(release(), settings) as client:
        for number in (0, 1):
            await give_back(client, session_on(number))


async def test_only_the_release_in_use_deletes_and_what_it_leaves_is_known(
    history, release, settings, tmp_path
):
    await digests(changed(settings, redis_days=0), app := release(version=2))
    async with Views(settings) as views:
        evicted = await views.opened_by("clerk").get(app.views["returned", 2], "Flat of pat")
    assert evicted == ["pat@example.com"]

    with open_builds(settings) as builds:
        build = builds.all()["returned"]["active"]
        builds.redis.set(builds.keys.of(build, "followed"), 1, ex=60)
    for stale, words in (
        (release("rents", version=2), "the namespace has deposits"),
        (release(version=1), "lacks version 2 of the view returned"),
        (release(view="other"), "lacks version 2 of the view returned"),
    ):
        assert words in (await archive(settings, stale, **NOW))[0]
    assert any(record.key == b"pat" for record in whole(settings))
    assert await archive(settings, app, **NOW) == []
    assert not {b"pat", b"lease-2"} & {record.key for record in whole(settings)}

    vault = settings.vault()
    (left,) = remains("pat", {"pat@example.com": "email"}, whole(settings), vault)
    assert (left.session, left.what) == ("pat", ["the subject's name"])
    assert left.where == ["the session's name", "the view returned, in a checkpoint"]
    subjects = (Subject(vault.blobs, settings.namespace, it) for it in ("pat@example.com", "mia"))
    keys = sorted(subject.key_id() for subject in subjects)
    assert missing_keys(Blobs(tmp_path / "empty"), whole(settings)) == keys


async def test_a_hold_that_names_no_session_is_refused(settings):
    assert "cover nothing" in await cli(settings, "legal-hold", "audit", "--session", "", code=2)


async def test_a_personal_value_under_a_misspelt_name_is_not_archived(release, settings):
    async with (
        running(release(), settings) as client,
        remit.connect(changed(settings, direct=False)) as by_topic,
    ):
        for sender, tool, field in ((client, "give_back", "mail"), (by_topic, "giveback", "email")):
            async with sender.task(tool, agent="clerk") as run:
                with pytest.raises(remit.RefusalError, match=r"invalid_arguments|unknown_tool"):
                    await run.step("deposit").call(tool, flat="3", **{field: "PLANTED"})
        for number in (0, 1):  # Kafka keeps a partition's last records
            await give_back(by_topic, session_on(number))

    def leaks():
        records = whole(settings) + whole(settings, "commands")
        return sum(b"PLANTED" in it.value + (it.command or b"") for it in records)

    assert leaks() == 2
    assert await archive(settings, trim_after_days=0) == []
    assert leaks() == 0 and (await cli(settings, "verify", "--json"))["ok"]
