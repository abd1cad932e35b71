"""`make simulate SEEDS=10000`, or `make simulate SEED=42` for one."""

import argparse
from collections import Counter

from rich.progress import track

from tests.simulation.run import simulate
from tests.simulation.sabotage import SAFEGUARDS, seed_that_catches

parser = argparse.ArgumentParser(prog="make simulate")
parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--sabotage", action="store_true", help="find a seed that catches each")
options = parser.parse_args()

if options.sabotage:
    for remove in SAFEGUARDS:
        print(remove.__name__, seed_that_catches(remove), flush=True)
    raise SystemExit

seen = Counter()
for seed in track(range(options.first, options.first + options.seeds), "Simulating"):
    seen += simulate(seed).seen
for name, count in sorted(seen.items()):
    print(f"{count:>12,}  {name}")
print(f"Every invariant held. Seeds run: {options.seeds:,}, from {options.first}.")
