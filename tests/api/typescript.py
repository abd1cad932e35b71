"""Building the TypeScript client, with its page as one more program."""

import hashlib
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock
from platformdirs import user_cache_path

from tests.api.test_pages import blocks
from tests.cluster import ROOT

SOURCE = ROOT / "clients" / "typescript"
_MODEL = """import { scripted } from "./scripted.js";
const model = scripted([["refund", { order_id: "A1", cents: 40 }]], "Refunded.");
"""


def build(folder):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("The TypeScript client needs Node.js and npm.")
    built = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(SOURCE, folder, ignore=built, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(_packages())
    (folder / "test" / "page.ts").write_text(_MODEL + "".join(blocks("typescript.md", "ts")))
    with (folder / "openapi.json").open("w") as document:
        subprocess.run([sys.executable, "-m", "remit.console.openapi"], stdout=document, check=True)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=folder, check=True)
    return folder / "dist" / "test"


def _packages():
    """Installed once for each state of package.json, into the user's cache."""
    digest = hashlib.sha256((SOURCE / "package.json").read_bytes()).hexdigest()[:12]
    folder = user_cache_path("remit") / f"typescript-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "installed").exists():
            shutil.copy(SOURCE / "package.json", folder)
            quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            subprocess.run(["npm", "install", *quietly], cwd=folder, check=True)
            (folder / "installed").touch()
    return folder / "node_modules"
