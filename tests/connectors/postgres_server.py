"""A real PostgreSQL from conda-forge, on loopback alone, with a password."""

import os
import pwd
import secrets
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child
from remit.infra.programs import conda_program

_AS_USER = """
import os, sys
os.setgroups([]); os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[1]))
os.execv(sys.argv[3], sys.argv[3:])
"""


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as name:
        folder, password, as_user, cache = Path(name), secrets.token_hex(), [], {}
        if os.geteuid() == 0:  # it refuses to run as root, and no other user can read root's cache
            nobody = pwd.getpwnam("nobody")
            as_user = [sys.executable, "-c", _AS_USER, str(nobody.pw_uid), str(nobody.pw_gid)]
            cache = {"REMIT_CACHE": str(folder / "cache")}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        with mock.patch.dict(os.environ, cache):
            programs = conda_program("postgresql>=17,<18", "postgres").parent

        def started(program, *arguments):
            command = [*as_user, programs / program, "-D", "data", *arguments]
            child = Child(program, command, folder, cwd=folder, env={"PATH": "/usr/bin:/bin"})
            child.start()
            return child

        (folder / "password").write_text(password)
        options = "-U remit -A scram-sha-256 --pwfile=password --no-sync --no-locale -E UTF8"
        started("initdb", *options.split()).finish()
        port = remembered_ports(folder, ["postgres"])["postgres"]
        server = started("postgres", "-h", LOOPBACK, "-p", str(port), "-k", "", "-F")
        try:
            server.wait_until(lambda: "ready to accept connections" in server.output())
            yield f"postgresql://remit:{password}@{LOOPBACK}:{port}/postgres"
        finally:
            server.stop(grace_s=5)
