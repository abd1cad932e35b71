"""The manual's scripts, as written, from nothing but a Kafka to a governed write."""

import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import remit
from remit.infra.process import Child
from remit.infra.programs import conda_program
from tests.cli.terminal import Terminal, clean_environment
from tests.cluster import ROOT

HERE = Path(__file__).parent


@pytest.fixture
def env(settings, tmp_path):
    shutil.copytree(HERE / "samples", tmp_path, dirs_exist_ok=True)
    return clean_environment(
        REMIT_KAFKA=settings.kafka,
        REMIT_REDIS=settings.redis,
        REMIT_NAMESPACE=settings.namespace,
        REMIT_HOME=str(settings.home),
        REMIT_BLOBS=str(settings.home / "blobs"),
        REMIT_PARTITIONS="2",
        REMIT_HTTP_PORT="0",
    )


@contextmanager
def script(page, folder, env, *, processes):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    [block] = [block for block in blocks if "openssl rand" in block]
    shell = Child("script", ["bash", "-ec", block], folder, cwd=folder, env=env)
    shell.start()
    try:
        shell.wait_until(lambda: shell.output().count("ready:") == processes)
        yield shell
    finally:
        shell.kill()


def refunds_made(settings, folder, key):
    production = settings.model_copy(update={"root_secret": None, "dev": False})
    with remit.connect_blocking(production) as client, client.using(key).task("ticket") as run:
        run.step("refund").call("refund", order_id="A1", cents=50)
    return len((folder / "payments.jsonl").read_text().splitlines())


def test_a_cluster_is_bootstrapped_from_a_root_secret(settings, env, tmp_path):
    with script("cli.md", tmp_path, env, processes=1):
        assert refunds_made(settings, tmp_path, (tmp_path / "support.key").read_text()) == 1


def test_the_compose_steps_make_keys_that_apply_and_serve(settings, env, tmp_path):
    (docker := tmp_path / "docker").write_text(
        f"#!/bin/sh\nexec '{sys.executable}' '{HERE / 'docker.py'}' \"$@\"\n"
    )
    docker.chmod(0o755)
    compose = str(conda_program("docker-compose", "docker-compose"))
    env |= {"PATH": f"{tmp_path}:{env['PATH']}", "COMPOSE": compose, "APP": "shop:app"}
    with script("local-servers.md", tmp_path, env, processes=2):
        make = [docker, "compose", "run", "--rm", "-T", "key", "agent:support"]
        key = Terminal(env, tmp_path).run(*make).stdout
        assert refunds_made(settings, tmp_path, key) == 1
