"""Stands in for peerbench's ledger when that is absent. It notes each arrival, and refuses none."""

import time
from collections import defaultdict

import uvloop
from aiohttp import web
from yarl import URL

from benchmarks.peers.app import LEDGER

books = defaultdict(lambda: defaultdict(list))


async def entry(request):
    arrivals = books[request.match_info["book"]][request.match_info["entry"]]
    if request.method == "POST":
        arrivals.append(time.monotonic())
    return web.json_response({"count": len(arrivals)})


async def close(request):
    return web.json_response(books.pop(request.match_info["book"], {}))


if __name__ == "__main__":
    at, server = URL(LEDGER), web.Application()
    server.router.add_route("*", at.path + "/{book}/keys/{entry}", entry)
    server.router.add_delete(at.path + "/{book}", close)
    web.run_app(server, host=at.host, port=at.port, print=None, loop=uvloop.new_event_loop())
