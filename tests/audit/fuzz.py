"""`make fuzz`: python -m tests.audit.fuzz TARGET SECONDS, with atheris installed."""

import asyncio
import resource
import sys
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["remit.schemas", "remit.insight", "remit.kernel.intake"]):
    from tests.audit.fuzz_targets import attempt, seeds
    from tests.audit.logs import busy_log

MEMORY_MB = 1024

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
atheris.Setup([sys.argv[0], *flags, str(corpus)], partial(attempt, target))
atheris.Fuzz()
