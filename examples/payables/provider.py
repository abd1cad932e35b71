"""A stand-in for a payment provider. It holds bills, takes payments, and says later how each went.

    GET  /vendors/V                the vendor's account, bills, payments and remittances
    PUT  /vendors/V/bills/INVOICE  {"owed", "requested_by"}; GET reads it
    PUT  /vendors/V/account        {"account"}; a payment to the account "closed" bounces
    POST /vendors/V/payments       {"reference", "invoice", "amount"}, answered with 202
    POST /vendors/V/remittances    {"invoice"}

It deduplicates by Idempotency-Key alone, so it would pay one invoice twice if it were asked to.
"""

import asyncio
import base64
import hmac
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import click
from aiohttp import ClientError, ClientSession, web


@dataclass
class Vendor:
    account: str = "first"
    bills: dict[str, dict[str, str]] = field(default_factory=dict)
    payments: dict[str, dict[str, str]] = field(default_factory=dict)
    remittances: dict[str, str] = field(default_factory=dict)


class Provider:
    def __init__(self, secret: str) -> None:
        self.vendors: defaultdict[str, Vendor] = defaultdict(Vendor)
        self._key = base64.b64decode(secret.removeprefix("whsec_"))
        self._unsettled: asyncio.Queue[dict[str, str]] = asyncio.Queue()
        self.web = web.Application()
        self.web.router.add_route("*", "/vendors/{vendor}{path:.*}", self._answer)

    async def _answer(self, request: web.Request) -> web.Response:
        vendor = self.vendors[request.match_info["vendor"]]
        body = await request.json() if request.can_read_body else {}
        key = request.headers.get("Idempotency-Key")
        match request.method, request.match_info["path"].split("/")[1:]:
            case "GET", []:
                return web.json_response(asdict(vendor))
            case "GET", ["bills", invoice] if invoice in vendor.bills:
                return web.json_response(vendor.bills[invoice])
            case "PUT", ["bills", invoice]:
                vendor.bills[invoice] = body
            case "PUT", ["account"]:
                vendor.account = body["account"]
            case "POST", ["remittances"] if key:
                vendor.remittances[key] = body["invoice"]
            case "POST", ["payments"] if key:
                if key not in vendor.payments:
                    vendor.payments[key] = body | {"account": vendor.account, "state": "accepted"}
                    self._unsettled.put_nowait(vendor.payments[key])
                return web.json_response({}, status=202)
            case _:
                raise web.HTTPNotFound
        return web.json_response({})

    def settle(self, payment: dict[str, str]) -> tuple[bytes, dict[str, str]]:
        """Move the money or give it back. Return the webhook that says so, and its headers."""
        event = {"reference": payment["reference"]}
        payment["state"] = "settled"
        if payment["account"] == "closed":
            payment["state"], event["reason"] = "returned", "The account is closed."
        body = json.dumps(event | {"type": f"payment.{payment['state']}"}).encode()
        name, now = f"{payment['reference']}-{payment['state']}", str(int(time.time()))
        digest = hmac.digest(self._key, f"{name}.{now}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        return body, {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": signature}

    async def keep_settling(self, webhook: str, delay_s: float) -> None:
        """Settle one payment after another, and repeat each webhook until it is answered."""
        async with ClientSession(raise_for_status=True) as http:
            while payment := await self._unsettled.get():
                await asyncio.sleep(delay_s)
                body, headers = self.settle(payment)
                with suppress(ClientError, TimeoutError):
                    async with http.post(webhook, data=body, headers=headers):
                        print(payment["invoice"], payment["amount"], payment["state"], flush=True)
                        continue
                self._unsettled.put_nowait(payment)


@click.command(help="Run the provider on loopback.")
@click.option("--port", default=8700, show_default=True)
@click.option("--webhook", default="http://127.0.0.1:8701/callbacks/from_provider")
@click.option("--delay", default=5.0, show_default=True, help="Seconds until a payment settles.")
@click.option("--secret", envvar="PROVIDER_SECRET", show_envvar=True, required=True)
def main(port: int, webhook: str, delay: float, secret: str) -> None:
    async def settling(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(provider.keep_settling(webhook, delay))
        yield
        task.cancel()

    provider = Provider(secret)
    provider.web.cleanup_ctx.append(settling)
    web.run_app(provider.web, host="127.0.0.1", port=port, print=click.echo)


if __name__ == "__main__":
    main()
