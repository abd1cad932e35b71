"""The user's cache folder: each entry is fetched once, by one process, completely or not at all."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from remit.infra.errors import InfraError


def cache_folder() -> Path:
    chosen = os.environ.get("REMIT_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("remit")


def cached(name: str, title: str, fetch: Callable[[Path, Progress], None]) -> Path:
    """Return the cache's folder `name`, which `fetch` fills if it is not yet complete."""
    folder = cache_folder() / name
    # A marker file says it is complete. Renaming the folder would break conda's absolute paths.
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.parent / f"{name}.lock").acquire()
    except OSError as error:
        raise InfraError(
            f"Cannot write to the cache: {error}.\nSet REMIT_CACHE to a folder that you own."
        ) from error
    with lock:
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with _progress_bar(title) as progress:
                fetch(folder, progress)
            complete.touch()
    return folder


def fetch_failed(what: str, cause: Exception) -> InfraError:
    return InfraError(
        f"Could not fetch {what}: {cause}\n"
        "The first start needs the network. Check the connection and try again, or name servers "
        "of your own in REMIT_KAFKA and REMIT_REDIS."
    )


def _progress_bar(title: str) -> Progress:
    return Progress(
        TextColumn(f"Fetching {title} (once)", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
