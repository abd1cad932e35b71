import asyncio
import os
import secrets

import psycopg
import pytest

import remit
import remit.testing
from remit.apps.operation import InDoubt
from remit.apps.signatures import jsonable
from remit.connectors import Postgres, Secret
from remit.outbox.connectors import postgres
from tests.connectors.support import PERMIT, closed_port, operation

CREDIT = "INSERT INTO credits VALUES (%s, %s) RETURNING cents"


@pytest.fixture
def sql(database_url, monkeypatch):
    """An empty schema, and a way to look at it from outside."""
    schema = f"s{secrets.token_hex(4)}"
    monkeypatch.setenv("DATABASE_URL", url := f"{database_url}?options=-csearch_path%3D{schema}")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        connection.execute("CREATE TABLE credits (account text, cents int CHECK (cents > 0))")
        yield connection.execute


@pytest.fixture
def db(sql):
    return Postgres(Secret("DATABASE_URL"))


def credits(sql):
    return sql("SELECT * FROM credits").fetchall()


async def test_attempts_that_race_on_a_new_database_write_once(db, sql):
    account = "x'); DROP TABLE credits; --"
    racing = (db.execute(operation(n, "k"), CREDIT, (account, 5)) for n in range(1, 25))
    assert await asyncio.gather(*racing) == [[{"cents": 5}]] * 24
    assert credits(sql) == [(account, 5)]


async def test_the_fence_bars_a_late_attempt_and_not_the_next(db, sql):
    assert await db.fence(operation(1, "k")) is None
    with pytest.raises(remit.Retry, match="barred"):
        await db.execute(operation(1, "k"), CREDIT, ("a", 1))
    await db.execute(operation(2, "k"), CREDIT, ("a", 2))
    assert jsonable(await db.fence(operation(2, "k"))) == [{"cents": 2}]
    assert credits(sql) == [("a", 2)]


async def test_a_frozen_attempt_keeps_the_fence_waiting_only_briefly(db, sql, monkeypatch):
    monkeypatch.setattr(postgres, "IDLE_IN_TRANSACTION_S", 1)
    written, thawed = asyncio.Event(), asyncio.Event()

    async def write(connection):
        await connection.execute(CREDIT, ("a", 1))
        written.set()
        await thawed.wait()

    frozen = asyncio.create_task(db.once(operation(1, "k"), write))
    await written.wait()
    assert await db.fence(operation(1, "k")) is None
    thawed.set()
    with pytest.raises(remit.Retry):
        await frozen
    assert credits(sql) == []


async def test_a_refused_write_leaves_neither_its_effect_nor_its_key(db, sql):
    async def write(connection):
        await connection.execute(CREDIT, ("a", 1))
        await connection.execute(CREDIT, ("a", -1))

    with pytest.raises(remit.Refused, match="credits_cents_check"):
        await db.once(operation(), write)
    assert credits(sql) == sql("SELECT * FROM remit_operations").fetchall() == []


async def test_a_connection_lost_at_the_commit_is_a_doubt(db, sql):
    sql("""
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON credits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION hang_up()""")
    with pytest.raises(InDoubt, match="at the commit"):
        await db.execute(operation(), CREDIT, ("a", 1))


@pytest.mark.parametrize("result", [None, False, 5])
async def test_a_write_whose_reply_is_lost_is_found_whatever_it_returned(db, sql, result):
    app = remit.App("bank", policy=PERMIT)

    @app.external
    async def credit(op: remit.Operation, /, cents: int) -> object:
        async def write(connection):
            await connection.execute(CREDIT, ("a", cents))
            return result

        await db.once(op, write)
        raise ConnectionResetError

    credit.fence(db.fence)
    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        assert await run.step("credit").call(credit, cents=5) is result
    assert credits(sql) == [("a", 5)]


async def test_a_failure_to_connect_is_retried_and_quotes_no_password(database_url, monkeypatch):
    address = database_url.partition("@")[2]
    with closed_port() as port:
        for url, complaint in {
            f"postgresql://remit:hunter2@{address}": "password authentication failed",
            f"postgresql://remit:hunter2@127.0.0.1:{port}": "refused",
            f"postgresql://remit:hunter2%zz@{address}": "URL is not a PostgreSQL connection",
        }.items():
            monkeypatch.setenv("URL", url)
            with pytest.raises(remit.Retry, match=complaint) as retry:
                await Postgres(Secret("URL")).execute(operation(), "SELECT 1")
            assert "hunter2" not in str(retry.value)


async def test_a_read_only_server_delays_the_write(db, sql, monkeypatch):
    await db.execute(operation(), CREDIT, ("a", 1))
    url = os.environ["DATABASE_URL"]
    for target in ("", "&target_session_attrs=any"):
        monkeypatch.setenv("DATABASE_URL", f"{url}%20-cdefault_transaction_read_only%3Don{target}")
        with pytest.raises(remit.Retry, match="read-only") as retry:
            await db.execute(operation(1, "k"), CREDIT, ("a", 2))
        assert retry.value.after == 30
    monkeypatch.setenv("DATABASE_URL", url)
    await db.execute(operation(3, "k"), CREDIT, ("a", 2))
    assert credits(sql) == [("a", 1), ("a", 2)]


async def test_a_fault_in_remits_own_table_is_no_refusal(db, sql):
    await db.execute(operation(), CREDIT, ("a", 1))
    sql("DROP TABLE remit_operations")
    with pytest.raises(remit.Retry, match="remit_operations"):
        await db.execute(operation(1, "k"), CREDIT, ("a", 2))
    assert await db.execute(operation(2, "k"), CREDIT, ("a", 2)) == [{"cents": 2}]
