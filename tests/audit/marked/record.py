"""Have release 469d5d5 mark a ledger, and export it to `export/` beside this file.

With that release installed: python -m tests.audit.marked.record KAFKA
"""

import asyncio
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from pydantic import SecretStr

import remit
from remit.insight.audit.export_folder import write_export
from remit.insight.audit.sources import Cluster
from remit.kernel.partition.ports import wall_clock
from remit.kernel.partition.turns import Partition
from tests.audit.marked.kiosk import kiosk
from tests.cluster import apply, fresh_settings, serving

EXPORT = Path(__file__).with_name("export")
NAMESPACE, SECRET = "marked", "a throwaway root secret for this one ledger"


async def submit(client, session, tool, budget=None, **args):
    async with client.task(session, agent="clerk", budget=budget) as run:
        await run.step("only").submit(tool, **args)


async def leave_work_open(client):
    """Each of these has a timer that falls due under the wrong secret."""
    await submit(client, "approved", "pay", cents=2)
    with patch.object(Partition, "_send"):  # as if the requests for their limits were lost
        await submit(client, "twice", "settle", invoice="paid", cents=3)
        await submit(client, "reserving", "settle", invoice="new", cents=4)
    await submit(client, "pending", "pay", remit.Budget(seconds=4), cents=9_000)
    soon = datetime.now(UTC) + timedelta(seconds=4)
    await client.human("admin").assign("sweep", agent="sweeper", at=soon)


async def record(settings):
    app = kiosk([])
    wrong = settings.model_copy(update={"root_secret": SecretStr(SECRET + "?")})
    await apply(app, settings)
    async with remit.connect(settings) as client:
        async with serving(app, settings, "decider"):
            async with serving(app, settings, "outbox"), client.task("paid", agent="clerk") as run:
                await run.step("only").call("settle", invoice="paid", cents=1)
            await leave_work_open(client)
        async with serving(app, wrong, "decider"):
            for number in range(4):
                with suppress(remit.RemitError):
                    await submit(client, f"refused-{number}", "pay", cents=5)
            await asyncio.sleep(50)
        async with serving(app, settings, "decider"), client.task("after", agent="clerk"):
            pass
    write_export(Cluster(settings), EXPORT, wall_clock(), with_keys=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        given = {"namespace": NAMESPACE, "root_secret": SECRET}
        asyncio.run(record(fresh_settings(sys.argv[1], None, Path(home), **given)))
