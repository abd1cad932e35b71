"""Servers from npm, each installed once into the user's cache."""

import shutil
import subprocess

import pytest
from filelock import FileLock
from platformdirs import user_cache_path


def installed(package, version):
    """The folder that holds its `node_modules`."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip(f"{package} needs Node.js and npm.")
    folder = user_cache_path("remit") / f"{package.rpartition('/')[2]}-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            install = ["npm", "install", "--prefix", folder, *quietly, f"{package}@{version}"]
            subprocess.run(install, check=True)
            (folder / "installed").touch()
    return folder
