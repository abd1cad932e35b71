"""Programs from conda-forge, installed into the cache with no conda and no root."""

import asyncio
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.progress import Progress

from remit.infra.cache import cache_folder, cached, fetch_failed
from remit.infra.errors import InfraError


def conda_program(spec: str, executable: str) -> Path:
    """The path of `executable` from the conda-forge package `spec`, such as `redis-server>=8`."""

    def fetch(prefix: Path, progress: Progress) -> None:
        # On a thread of its own, since the caller's may already be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(asyncio.run, _install(spec, prefix, progress)).result()
            except Exception as error:  # rattler's errors share no narrower base
                raise fetch_failed(f"{spec} from conda-forge", error) from error

    package = re.split(r"[^\w-]", spec)[0]
    name = f"{package}-{hashlib.sha256(spec.encode()).hexdigest()[:8]}"
    program = cached(name, package, fetch) / "bin" / executable
    if not program.exists():
        raise InfraError(f"{spec} has no program {executable}. Look in {program.parent}.")
    return program


async def _install(spec: str, prefix: Path, progress: Progress) -> None:
    import rattler  # large, and needed only on the first start

    downloads = cache_folder() / "conda"
    task = progress.add_task(spec, total=None)
    packages = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        # Without these the solver silently falls back to old builds.
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    progress.update(task, total=len(packages))
    await rattler.install(packages, prefix, cache_dir=downloads / "packages", show_progress=False)
    progress.update(task, completed=len(packages))
