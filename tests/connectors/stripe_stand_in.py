"""Stripe's refunds, with its rule for keys: the first answer is saved, even if it is an error."""

from collections import deque
from urllib.parse import parse_qsl

from aiohttp import web

from tests.connectors.endpoint import hang_up


class StripeStandIn:
    """`faults` meet the next new keys: a status to save, or "lost" to refund and then hang up."""

    def __init__(self, endpoint):
        self.refunds, self.faults, self._saved = [], deque(), {}
        endpoint.answers.extend([self._answer] * 100)

    async def _answer(self, request):
        if request.method == "GET":
            return web.json_response({"error": {"code": "resource_missing"}}, status=404)
        if (key := request.headers["Idempotency-Key"]) in self._saved:
            status, body = self._saved[key]
            return web.json_response(body, status=status, headers={"Idempotent-Replayed": "true"})
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, int):
            self._saved[key] = fault, {"error": {"type": "api_error", "message": "No."}}
        else:
            self.refunds.append(dict(parse_qsl(await request.text())))
            self._saved[key] = 200, {"id": f"re_{len(self.refunds)}", "object": "refund"}
        status, body = self._saved[key]
        return await hang_up(request) if fault == "lost" else web.json_response(body, status=status)
