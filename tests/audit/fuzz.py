"""`make fuzz`: python -m tests.audit.fuzz TARGET SECONDS, with atheris installed."""

import asyncio
import resource
import sys
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["remit", "fastavro"]):
    from fastavro import _read_py

    from remit.schemas.catalogue import BY_ID
    from tests.audit.fuzz_targets import attempt, seeds
    from tests.audit.logs import busy_log

MEMORY_MB = 1024


def guided(target, data):
    """atheris is blind inside compiled code, so fastavro's Python twin shows it the way."""
    with suppress(Exception):
        _read_py.schemaless_reader(BytesIO(data[5:]), BY_ID[int.from_bytes(data[:5])].parsed)
    attempt(target, data)


target, seconds = sys.argv[1:]
corpus = Path("build/fuzz", target)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds(target, asyncio.run(busy_log()))):
    (corpus / f"seed-{number}").write_bytes(seed)

# libFuzzer only samples resident memory. This also fails a single huge allocation.
resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_MB << 20,) * 2)
options = {
    "max_total_time": seconds,
    "rss_limit_mb": MEMORY_MB,
    "timeout": 10,
    "artifact_prefix": f"{corpus}-",
    "print_final_stats": 1,
}
flags = [f"-{name}={value}" for name, value in options.items()]
atheris.Setup([sys.argv[0], *flags, str(corpus)], partial(guided, target))
atheris.Fuzz()
