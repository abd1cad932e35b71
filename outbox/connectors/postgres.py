"""PostgreSQL as a receiver with a fence: the key is written in the effect's own transaction."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, LiteralString

import psycopg
from psycopg import errors
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from pydantic import RootModel

from remit.apps.operation import InDoubt, Operation, Retry
from remit.apps.signatures import jsonable
from remit.kernel.tools import Refused
from remit.outbox.connectors.secrets import MENDING_S, Revealed, Secret, require_secret, revealing
from remit.schemas.errors import RemitError

Connection = psycopg.AsyncConnection[Any]

_TABLE = """
CREATE TABLE IF NOT EXISTS remit_operations (
    key text PRIMARY KEY,
    barred integer NOT NULL,
    result text,
    created_at timestamptz NOT NULL DEFAULT now()
)"""
# It also locks the key's row, so an attempt and a fence can only follow one another.
_BAR = """
INSERT INTO remit_operations AS o (key, barred) VALUES (%s, %s)
ON CONFLICT (key) DO UPDATE SET barred = greatest(o.barred, excluded.barred)
RETURNING barred, result"""
# Or a frozen worker would hold that lock, and keep the fence waiting.
IDLE_IN_TRANSACTION_S = 10
_OF_UNKNOWN_FATE = (errors.StatementCompletionUnknown, errors.TransactionResolutionUnknown)


class Postgres:
    """Write with `execute` or `once`, and give the tool `fence` as its fence."""

    def __init__(self, url: Secret, *, connections: int = 10) -> None:
        require_secret("the database's URL", url)
        self._url, self._slots = url, asyncio.Semaphore(connections)
        self._has_table = False

    async def execute(self, op: Operation, sql: LiteralString, params: Params | None = None) -> Any:
        """Run one statement. Return its rows as dicts, or if it gives none, how many it changed."""

        async def write(connection: Connection) -> object:
            cursor = await connection.cursor(row_factory=dict_row).execute(sql, params)
            return await cursor.fetchall() if cursor.description else cursor.rowcount

        return await self.once(op, write)

    async def once(self, op: Operation, write: Callable[[Connection], Awaitable[object]]) -> Any:
        """Run `write` in a transaction, unless it has been. Return its result as plain JSON."""
        async with self._transaction(op.key, 0) as (connection, barred, result):
            if result is None:
                if op.attempt <= barred:
                    raise Retry(f"Attempt {op.attempt} came after the fence, and was barred.")
                result = json.dumps(jsonable(await write(connection)))
                keep = "UPDATE remit_operations SET result = %s WHERE key = %s"
                await connection.execute(keep, (result, op.key))
        return json.loads(result)

    async def fence(self, op: Operation, /, **_: object) -> object:
        async with self._transaction(op.key, op.attempt) as (_connection, _barred, result):
            # Wrapped, since a bare None or False would say that the write is absent.
            return None if result is None else RootModel[Any](json.loads(result))

    @asynccontextmanager
    async def _transaction(
        self, key: str, bar: int
    ) -> AsyncIterator[tuple[Connection, int, str | None]]:
        """It gives the connection, the last attempt that is barred, and the result so far."""
        with revealing() as revealed:
            async with self._slots, await self._connect(revealed) as connection:
                is_ready = is_committing = False
                try:
                    await self._prepare(connection)
                    async with connection.transaction():
                        limit = f"idle_in_transaction_session_timeout = '{IDLE_IN_TRANSACTION_S}s'"
                        await connection.execute(f"SET LOCAL {limit}".encode())
                        barred, result = await _bar(connection, key, bar)
                        is_ready = True
                        yield connection, barred, result
                        is_committing = True
                except psycopg.Error as error:
                    self._has_table = is_ready
                    raise _sorted(error, connection, is_ready, is_committing) from None

    async def _connect(self, revealed: Revealed) -> Connection:
        url = revealed.value(self._url)
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its text would quote a piece of the URL
            raise Retry(f"{self._url.variable} is not a PostgreSQL connection string.") from None
        revealed.hide(str(given.get("password") or ""))
        # Of several hosts, take the one that is the primary now.
        terms: dict[str, Any] = {
            "connect_timeout": 3,
            "target_session_attrs": "read-write",
            **given,
        }
        try:
            return await psycopg.AsyncConnection.connect(autocommit=True, **terms)
        except psycopg.Error as error:
            raise Retry(str(error), after=MENDING_S) from None

    async def _prepare(self, connection: Connection) -> None:
        """A role that may not create tables can use one that was made for it."""
        if not self._has_table:
            found = await connection.execute("SELECT 1 WHERE to_regclass('remit_operations') > 0")
            if not found.rowcount:
                async with connection.transaction():
                    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('remit'))")
                    await connection.execute(_TABLE)
            self._has_table = True


def _sorted(
    error: psycopg.Error, connection: Connection, is_ready: bool, is_committing: bool
) -> RemitError:
    """Only an error in the tool's own statements can be a refusal."""
    if isinstance(error, _OF_UNKNOWN_FATE) or (is_committing and connection.broken):
        return InDoubt(f"No answer came at the commit: {error}")
    if connection.broken or isinstance(error, psycopg.OperationalError):
        return Retry(str(error))
    if not is_ready or isinstance(error, errors.ReadOnlySqlTransaction):
        return Retry(str(error), after=MENDING_S)
    return Refused(str(error))


async def _bar(connection: Connection, key: str, attempt: int) -> tuple[int, str | None]:
    row = await (await connection.execute(_BAR, (key, attempt))).fetchone()
    assert row
    return row[0], row[1]
