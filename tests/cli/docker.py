"""A stand-in for `docker compose`: it runs a service's own command and environment on this host.

Only the addresses, the folders and the app are replaced, by those in this process's environment.
The direct route stays on loopback, with no certificate.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def service(name, *arguments):
    file = Path(__file__).parents[2] / "docker-compose.yml"
    read = [os.environ["COMPOSE"], "-f", file, "--env-file", ".env", "--profile", "*", "config"]
    found = json.loads(subprocess.check_output([*read, "--format", "json"]))["services"][name]
    words = [*(found["entrypoint"] or ()), *(arguments or found["command"])]
    command = [os.environ["APP"] if word.endswith(":app") else word for word in words]
    own = {name: it for name, it in found["environment"].items() if "_DIRECT_" not in name}
    return {"args": command, "env": own | os.environ}


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compose", "build", _]:
            pass
        case ["compose", "run", "--rm", "-T", name, *arguments]:
            subprocess.run(**service(name, *arguments), check=True)
        case ["compose", "up", "--build"]:
            subprocess.run(**service("apply"), check=True)
            for role in [subprocess.Popen(**service(name)) for name in ("decider", "outbox")]:
                role.wait()
        case other:
            sys.exit(f"the stand-in does not know {other}")
