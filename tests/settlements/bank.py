"""A real HTTP bank that finishes later, and the app that docs/confirmations.md builds on it."""

import base64
import json
import re
import secrets
import shutil
from datetime import UTC, datetime

from aiohttp import web
from standardwebhooks import Webhook

from tests.cluster import ROOT
from tests.connectors.support import PERMIT


class Bank:
    def __init__(self):
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        self.payments, self.mails, self.states = [], [], {}

    async def handle(self, request):
        if request.method == "GET":
            state = self.states.get(request.path.rpartition("/")[2], "sent")
            return web.json_response({"state": state, "reason": "account closed"})
        if request.path == "/mail":
            self.mails.append(await request.json())
            return web.Response(status=204)
        self.payments.append((await request.json())["reference"])
        return web.json_response({"id": f"p{len(self.payments)}"}, status=202)

    def signed(self, event, secret=None, at=None):
        """The body and the headers, as the Standard Webhooks library signs them."""
        body, at = json.dumps(event), at or datetime.now(UTC)
        signature = Webhook(secret or self.secret).sign("msg_1", at, body)
        stamp = str(int(at.timestamp()))
        headers = {
            "Webhook-Id": "msg_1",
            "Webhook-Timestamp": stamp,
            "Webhook-Signature": signature,
        }
        return body.encode(), headers


def settled(key):
    return {"type": "payment.settled", "data": {"reference": key}}


def returned(key):
    return {"type": "payment.returned", "data": {"reference": key, "reason": "account closed"}}


def page_names(folder):
    shutil.copy(PERMIT, folder / "policy.cedar")
    text = (ROOT / "docs/confirmations.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python[^\n]*\n(.*?)```", text, re.DOTALL)
    exec("\n".join(blocks), names := {"__file__": str(folder / "payments.py")})
    return names
