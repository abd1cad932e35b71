"""The shop as a worker reaches it: over HTTP, at SHOP_URL."""

import os
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

import remit

from .store import Record

MAIN = "main"
REPLAYS = "replay/"


class Shop:
    """One store of the shop. Sessions share the main one, but each replayed run has its own."""

    def __init__(self, session: str = "", url: str | None = None) -> None:
        self._url = (url or os.environ.get("SHOP_URL", "")).rstrip("/")
        self._store = "/stores/" + quote(session if session.startswith(REPLAYS) else MAIN, safe="")

    async def call(self, tool: str, reference: str | None = None, /, **arguments: object) -> Any:
        body = {"arguments": arguments, "reference": reference}
        return (await self._request("POST", f"{self._store}/tools/{tool}", body))["result"]

    async def find(self, tool: str, /, **arguments: object) -> Record | None:
        try:
            return dict(await self.call(tool, **arguments))
        except remit.Refused:
            return None

    async def applied(self, reference: str) -> list[Record]:
        """The results of the writes that the shop made under this reference."""
        found = await self._request("GET", f"{self._store}/writes?reference={quote(reference)}")
        return [write["result"] for write in found["writes"] if write["applied"]]

    async def state(self) -> Record:
        return await self._request("GET", self._store)

    async def totals(self) -> Record:
        return await self._request("GET", "/")

    async def withhold_next_reply(self) -> None:
        await self._request("POST", f"{self._store}/withhold")

    async def _request(self, method: str, path: str, body: Record | None = None) -> Record:
        """Only two errors prove that nothing happened. Any other leaves a write in doubt."""
        if not self._url:
            raise remit.Retry("SHOP_URL is not set. Give the worker the URL that the shop prints.")
        url = URL(self._url + path, encoded=True)
        try:
            async with aiohttp.request(method, url, json=body, allow_redirects=False) as response:
                if response.status == 422:
                    raise remit.Refused((await response.json())["error"])
                response.raise_for_status()
                return dict(await response.json())
        except aiohttp.ClientConnectorError:
            raise remit.Retry(f"Nothing answers at {self._url}.") from None
