# Needs only Python and make: uv goes into .tools, everything else into .venv.
UV := $(shell command -v uv || echo .tools/bin/uv)
RUN := $(UV) run --quiet --all-extras

.PHONY: rolling-upgrade bench bench-failover bench-find bench-idle bench-plateau bench-prove bench-rebuild release-record chaos demo differential docs fuzz kubernetes lint local-model replay simulate test typescript

demo: | $(UV)
	$(UV) run --quiet --no-dev remit demo

replay: | $(UV)
	$(RUN) python -m examples.shop.replay

# Three at a time even on two cores, since many tests wait for a server.
test: | $(UV)
	$(RUN) pytest -n 3 --dist loadfile

# PEERBENCH names the folder with the peers' workers. Options go in BENCH.
bench: | $(UV)
	$(RUN) python -m benchmarks.peers $(BENCH)

bench-find: | $(UV)
	$(RUN) python -m benchmarks.find $(BENCH)

bench-rebuild: | $(UV)
	$(RUN) python -m benchmarks.rebuild $(BENCH)

bench-plateau: | $(UV)
	$(RUN) python -m benchmarks.plateau $(BENCH)

bench-prove: | $(UV)
	$(RUN) python -m benchmarks.prove $(BENCH)

differential: | $(UV)
	REMIT_PROVE_SEEDS=2000 $(RUN) pytest -s --timeout=0 tests/prove/test_encoding.py

bench-failover: | $(UV)
	$(RUN) python -m benchmarks.failover $(BENCH)

bench-idle: | $(UV)
	$(RUN) python -m benchmarks.idle $(BENCH)

# Options go in CHAOS, as in: make chaos CHAOS="--seed 7"
chaos: | $(UV)
	$(RUN) python -m tests.chaos $(CHAOS)

# Fetches llama.cpp and two small models. GGUF=FILE serves a chat model of your own.
local-model: | $(UV)
	$(RUN) --with gguf --with safetensors python -m tests.local_model $(GGUF)

# From the previous release to this one, under load. It needs Java and Maven.
rolling-upgrade: | $(UV)
	$(RUN) pytest tests/upgrade/rolling.py

# The Helm chart, before a real API server and Prometheus. It fetches them from conda-forge.
kubernetes: | $(UV)
	$(RUN) pytest --timeout=600 tests/deploy/real_servers.py

# SEEDS=10000 runs that many, and SEED=42 only that one.
simulate: | $(UV)
	$(RUN) python -m tests.simulation $(if $(SEED),--first $(SEED) --seeds 1,--seeds $(or $(SEEDS),1000))

# Adds tests/compatibility/releases/VERSION, which every later release must stay true to.
release-record: | $(UV)
	$(RUN) python -m tests.compatibility.record

# The manual, as a site in build/site. A broken link or anchor fails the build.
docs: | $(UV)
	$(RUN) mkdocs build

# The TypeScript client, as a package in dist/.
typescript: | $(UV)
	$(RUN) python -m remit.console.openapi > clients/typescript/openapi.json
	mkdir -p dist
	cd clients/typescript && npm install --ignore-scripts && npm run build && npm pack --pack-destination ../../dist

lint: docs | $(UV)
	$(RUN) ruff check
	$(RUN) ruff check --preview --select PLC2701  # no import of a private name
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports --no-logo

# Coverage-guided, for FUZZ_S seconds on each target. A finding is saved in build/fuzz.
FUZZ_S ?= 90
fuzz: | $(UV)
	for target in record bundle sealed; do \
	  $(RUN) --with atheris python -m tests.audit.fuzz $$target $(FUZZ_S) || exit 1; \
	done

.tools/bin/uv:
	python3 -m venv .tools && .tools/bin/pip install --quiet uv
