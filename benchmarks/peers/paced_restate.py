"""Peerbench's Restate worker under the loads that its own driver lacks: a set rate, and pauses.

It is run by peerbench's Python, with that folder and this one on the path.
"""

import json
import os
import secrets
import sys

import common
import uvloop
from book import measure

LOAD = json.loads(sys.argv[1])
BOOK = secrets.token_hex(4)
os.environ["PEERBENCH_JOB"] = json.dumps(
    {"run": BOOK, "variant": "", "lanes": 1, "sessions": 0, "seconds": 0, "shard": 5}
)
_send, _books = common.call, []


async def call(key):
    count = await _send(key)
    await _books[-1].pause_after(key)
    return count


async def drive(session):
    async def run(book, name):
        _books[:] = [book]
        await session(name, 0)

    print(json.dumps(await measure(run, name=BOOK, **LOAD)), flush=True)
    os._exit(0)  # its server has no way to stop


common.call, common.drive = call, drive

if __name__ == "__main__":
    import peer_restate

    uvloop.run(peer_restate.main())
