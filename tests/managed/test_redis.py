import asyncio

import pytest

from remit.agents.loop.vectors import vectors_in
from remit.infra.folder import remembered_ports
from remit.infra.redis import LocalRedis
from remit.infra.roles import run_roles
from remit.projections.engine import feeder, redis_clients
from remit.projections.engine.builds import open_builds
from remit.projections.engine.redis_clients import RedisUnfit, RedisUnreachable
from remit.projections.known import SESSIONS
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import fresh_settings
from tests.managed.failovers import LocalSentinel, LocalValkey, fail_over, pair_of
from tests.projections.support import Log


@pytest.mark.parametrize(
    ("kind", "fault"), [(LocalRedis, "demotion"), (LocalValkey, "crash"), (LocalRedis, "silence")]
)
async def test_after_a_failover_under_load_the_views_come_level(kafka, tmp_path, kind, fault):
    await fail_over(kafka, tmp_path, kind, fault)


def test_rows_that_a_failover_took_back_in_time_are_not_folded_onto(settings, monkeypatch):
    """Between a batch's trips to Redis, the place goes back, and another writer restores it."""
    written = Log(settings)
    written.grow(0, 40)
    records, view = (
        list(log.everything(settings)),
        SESSIONS,
    )
    with open_builds(settings) as builds:
        build = builds.begin(view.name, view.version, builds.ends(), lambda _: True)
        keys = [builds.keys.of(build, part) for part in ("places", "rows", "index", "sequences")]

        def feed(start, end):
            feeder.feed(builds, {build: view}, [feeder.Chunk(0, start, end, records[start:end])])
            return {key: builds.redis.dump(key) for key in keys}

        def put_back(dumps):
            for key, dump in dumps.items():
                builds.redis.restore(key, 0, dump, replace=True)

        def fold_on_a_lagging_replica(*arguments):
            put_back(earlier)
            folded = list(fold(*arguments))
            put_back(later)
            return folded

        earlier, later, fold = feed(0, 10), feed(10, 20), feeder._fold
        with monkeypatch.context() as patch:
            patch.setattr(feeder, "_fold", fold_on_a_lagging_replica)
            feed(20, 40)
        assert builds.progress(build).places[0].stop is None
        assert builds.progress(build).places[0].index == 20
        feed(20, 40)
        assert builds.progress(build).places[0].index == 40


async def refusals(settings, kind):
    """By the projector, a reader and the doctor."""
    with pytest.raises(kind) as role:
        await run_roles(bank_app(Bank()), settings, ["projector"], asyncio.Event(), pytest.fail)
    with pytest.raises(kind) as reader:
        async with Views(settings) as views:
            await views.status()
    report = await cli(settings, "doctor", "--json", code=1)
    [finding] = [each for each in report["findings"] if each["check"] == "redis"]
    assert str(role.value) == str(reader.value) == finding["found"]
    return finding["found"]


async def test_cluster_mode_is_refused_by_name(kafka, tmp_path):
    with LocalRedis(
        tmp_path / "redis",
        arguments=["--cluster-enabled", "yes", "--cluster-port", str(free_port(tmp_path))],
    ) as cluster:
        topics.create(settings := fresh_settings(kafka, cluster.url, tmp_path / "home"))
        assert "Redis is in cluster mode" in await refusals(settings, RedisUnfit)
        other_database = settings.model_copy(update={"redis": cluster.url[:-1] + "3"})
        with pytest.raises(RedisUnfit, match="cluster mode"):
            redis_clients.connect(other_database).ping()


def free_port(folder):
    return remembered_ports(folder, ["free"])["free"]


async def test_a_mistake_about_sentinels_is_named(kafka, tmp_path):
    with (
        LocalRedis(tmp_path / "redis") as primary,
        LocalSentinel(tmp_path / "s", primary) as sentinel,
    ):
        topics.create(settings := fresh_settings(kafka, sentinel.url, tmp_path / "home"))
        assert "REMIT_REDIS names a sentinel" in await refusals(settings, RedisUnfit)

        def watched(name, sentinels):
            return fresh_settings(kafka, f"redis://{name}/0", tmp_path, redis_sentinels=sentinels)

        dead = f"redis://127.0.0.1:{free_port(tmp_path)}"
        with redis_clients.connect(watched("Views", f"{dead}, {sentinel.url}")) as redis:
            assert redis.info()["tcp_port"] == primary.port
        mistyped = watched("views", sentinel.url)
        with (
            pytest.raises(RedisUnreachable, match="primary called views"),
            redis_clients.explained(mistyped),
        ):
            redis_clients.connect(mistyped).ping()
        with pytest.raises(RemitError, match="REMIT_REDIS_SENTINELS must look like"):
            redis_clients.connect(watched("Views", f"127.0.0.1:{sentinel.port}"))


async def test_a_replica_may_be_read_but_a_projector_is_told_what_it_is(kafka, tmp_path):
    async with pair_of(LocalRedis, tmp_path, watched=False) as pair:
        topics.create(settings := fresh_settings(kafka, pair.new.url, tmp_path / "home"))
        async with Views(settings) as views:
            assert {each.state for each in await views.status()} == {"missing"}
        with pytest.raises(RedisUnreachable, match="read-only replica"):
            await run_roles(bank_app(Bank()), settings, ["projector"], asyncio.Event(), pytest.fail)
        assert "WARN  redis        Redis is a replica" in await cli(settings, "doctor")


def test_valkey_is_said_to_lack_vector_sets(tmp_path):
    with (
        LocalValkey(tmp_path) as valkey,
        pytest.raises(RedisUnfit, match="vector sets"),
        vectors_in(Settings(redis=valkey.url), lambda texts: [[1.0]]) as vectors,
    ):
        vectors.nearest("passages", "a broken lamp", "1")
