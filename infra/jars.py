"""Apache's own build of Kafka, fetched from Maven and checked against the digests kept here."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.progress import Progress

from remit.infra.cache import cached, fetch_failed
from remit.infra.errors import InfraError

KAFKA_VERSION = "4.4.0"
PINS = Path(__file__).with_name("kafka-jars.txt")


def kafka_jars() -> Path:
    """The folder that holds the broker's class path."""
    edition = hashlib.sha256(PINS.read_bytes()).hexdigest()[:8]
    return cached(f"kafka-{KAFKA_VERSION}-{edition}", f"Kafka {KAFKA_VERSION}", _fetch_all)


def _fetch_all(folder: Path, progress: Progress) -> None:
    lines = PINS.read_text(encoding="utf-8").splitlines()
    pins = [line.split() for line in lines if not line.startswith("#")]
    downloads = folder / "downloads"
    with ThreadPoolExecutor(8) as threads:
        jars = threads.map(lambda pin: _fetch(pin[1], pin[0], downloads), pins)
        for jar in progress.track(jars, total=len(pins)):
            jar.rename(folder / jar.name)
    shutil.rmtree(downloads)


def _fetch(coordinate: str, sha256: str, downloads: Path) -> Path:
    from jgo.maven import MavenContext  # needed only on the first start

    mirror = os.environ.get("REMIT_MAVEN_MIRROR")
    maven = MavenContext(
        repo_cache=downloads,
        local_repos=[],
        remote_repos={"mirror": mirror.rstrip("/")} if mirror else None,
    )
    try:
        jar: Path = maven.create_dependency(coordinate).artifact.resolve()
    except (OSError, RuntimeError) as error:
        raise fetch_failed(f"{coordinate} from Maven", error) from error
    found = hashlib.sha256(jar.read_bytes()).hexdigest()
    if found != sha256:
        raise InfraError(
            f"{jar.name} arrived with SHA-256 {found}, not {sha256}, and will not be run.\n"
            "Try again. If it happens again, a proxy or mirror is changing the download."
        )
    return jar
