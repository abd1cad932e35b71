"""Compose's own reading of docker-compose.yml. It needs no engine, and starts no container."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from remit.infra.jars import KAFKA_VERSION
from remit.infra.programs import conda_program

ROOT = Path(__file__).parents[2]
SECRETS = {
    "REMIT_ROOT_SECRET": "the-root-secret",
    "REMIT_OPERATOR_KEY": "the-operator-key",
    "REMIT_HTTP_KEY": "the-http-key",
    "REMIT_OUTBOX_KEY": "the-outbox-key",
}


def compose_config(environment):
    compose = conda_program("docker-compose", "docker-compose")
    command = [compose, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_no_secret_has_a_default():
    result = compose_config({})
    assert result.returncode != 0
    assert "REMIT_ROOT_SECRET is missing a value" in result.stderr

    keyless = json.loads(compose_config({"REMIT_ROOT_SECRET": "x"}).stdout)["services"]
    assert [keyless[name]["environment"]["REMIT_KEY"] for name in ("apply", "outbox")] == ["", ""]


@pytest.mark.parametrize(
    ("secret", "holders"),
    [
        ("REMIT_ROOT_SECRET", {"decider", "key"}),
        ("REMIT_HTTP_KEY", {"http"}),
        ("REMIT_OPERATOR_KEY", {"apply"}),
        ("REMIT_OUTBOX_KEY", {"outbox"}),
    ],
)
def test_a_secret_reaches_only_the_services_that_need_it(services, secret, holders):
    assert {name for name in services if SECRETS[secret] in json.dumps(services[name])} == holders


def test_every_published_port_is_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_servers_forget_nothing(services):
    kafka = services["kafka"]
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert kafka["environment"]["KAFKA_LOG_RETENTION_MS"] == "-1"
    assert kafka["environment"]["KAFKA_LOG_FLUSH_INTERVAL_MESSAGES"] == "1"
    assert [each["target"] for each in kafka["volumes"]] == [kafka["environment"]["KAFKA_LOG_DIRS"]]
    assert services["redis"]["command"][-2:] == ["--maxmemory-policy", "noeviction"]


@pytest.mark.parametrize("role", ["decider", "outbox", "projector", "http"])
def test_each_role_starts_after_apply_and_shares_the_blobs(services, role):
    service = services[role]
    assert service["command"] == ["remit", "serve", "examples.shop.app:app", "--role", role]
    assert service["depends_on"]["apply"]["condition"] == "service_completed_successfully"
    mounts = {volume["source"]: volume["target"] for volume in service["volumes"]}
    assert mounts["blobs"] == service["environment"]["REMIT_BLOBS"]


def test_the_build_context_holds_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()
    let_in = set((ROOT / ".dockerignore").read_text().split())
    assert {f"!{folder.split('/')[0]}" for folder in folders} <= let_in
