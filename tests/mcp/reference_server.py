"""The reference filesystem server, from npm."""

import shutil
import subprocess

import pytest
from filelock import FileLock
from platformdirs import user_cache_path

PACKAGE, VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"


def filesystem_server():
    """The path of its script. It is installed once, into the user's cache."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("The reference filesystem server needs Node.js and npm.")
    folder = user_cache_path("remit") / f"server-filesystem-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            install = ["npm", "install", "--prefix", folder, *quietly, f"{PACKAGE}@{VERSION}"]
            subprocess.run(install, check=True)
            (folder / "installed").touch()
    return folder / "node_modules" / PACKAGE / "dist" / "index.js"
