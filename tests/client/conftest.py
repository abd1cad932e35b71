import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

import remit
from remit.streams.kafka import decider_group
from remit.streams.settings import Settings
from tests.client import office
from tests.cluster import running


@dataclass
class Site:
    admin: remit.Client
    address: str
    home: Path  # a client's, which must never come to exist

    async def settings_of(self, actor, **terms):
        key = await self.admin.governor.issue(actor, **terms)
        return Settings(home=self.home, address=self.address, key=key.token)


@pytest.fixture
def receiver(tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE", str(tmp_path / "received"))
    Path(os.environ["OFFICE"]).touch()


@pytest.fixture
async def site(settings, tmp_path, receiver):
    async with running(office.app, settings) as admin:
        (address,) = await decider_group.addresses(settings)
        yield Site(admin, address, tmp_path / "elsewhere")
    assert not await asyncio.to_thread((tmp_path / "elsewhere").exists)
