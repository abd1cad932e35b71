import asyncio
from pathlib import Path

from remit.insight.archiver.service import Archiver
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import Views
from remit.streams import log

BOTH = [0, 1]


def changed(settings, **values):
    return settings.model_copy(update=values)


async def refund(client, session, cents, **more):
    async with client.task(session, agent="support", **more) as run:
        step = run.step("refund")
        return await (step.call if cents <= 5000 else step.submit)(
            "refund", order_id="A2", cents=cents
        )


async def archive(settings, app=None, **values):
    """One round, and why any partition was left as it was."""
    archiver = await asyncio.to_thread(Archiver, changed(settings, **values), app)
    return [each.why for each in await asyncio.to_thread(archiver.round, at_once=True)]


async def trim(settings):
    assert await archive(settings, trim_after_days=0) == []
    assert all(lows(settings).values())


def lows(settings, topic="events"):
    return log.beginnings(settings, topic, BOTH)


def whole(settings, topic="events"):
    return sorted(log.everything(settings, topic), key=lambda it: (it.partition, it.offset))


def folder(settings):
    return Path(settings.blobs_url, log.Archive(settings).folder)


async def digests(settings, app=None):
    await asyncio.to_thread(rebuild, settings, app)
    async with Views(settings) as views:
        return {view.name: view.active.digest for view in await views.status()}
