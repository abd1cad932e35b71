"""`remit demo`, run outside the checkout, with servers of its own."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import psutil

STORY = [
    r"ALLOWED \$44\.00 by rule small-change\. shop Refunds in its own books: 1",
    r"DENIED by rule own-records-only: .*? books: 0",
    r"HELD \$1,163\.00 by rule large-refund: .*? books: 0 supervisor APPROVED .*? books: 1",
    r"KILL -9 \d+\..*? AMBIGUOUS .*? A probe found .*? books: 1",
    r"KILL -9 \d+, and its folder is deleted.*? SKIPPED .*? identify, look, open-case, cancel\.",
    r'"#W0601 is not wanted\. Refunded\." shop Refunds in its own books: 1',
    r"FLUSHALL.*? operations SAME digest: (?!0{12})(\w{12}) then, \1 now",
    r"approved by human:lead, as supervisor",
]


def processes_naming(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR") == str(folder):
                found.append(process.cmdline())
    return found


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    # A real cluster's settings must not reach it: it flushes Redis.
    elsewhere = {"REMIT_REDIS": "unusable", "REMIT_KAFKA": "unusable", "REMIT_KEY": "unusable"}
    env = os.environ | elsewhere | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "remit", "demo"]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert re.search(".*?".join(STORY), " ".join(ended.stdout.split())), ended.stdout
    assert (list(tmp_path.iterdir()), processes_naming(tmp_path)) == ([], [])
