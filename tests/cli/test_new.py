import sys

import pytest

from tests.cli.terminal import REMIT, Terminal, clean_environment


@pytest.fixture
def remit(tmp_path):
    return Terminal(clean_environment(), tmp_path)


def test_a_new_project_passes_its_own_tests(remit):
    assert "cd my-shop" in remit.text("new", "my-shop")
    result = Terminal(remit.env, remit.cwd / "my-shop").run(sys.executable, "-m", "pytest")
    assert "6 passed" in result.stdout, result.stdout


def test_a_new_projects_gate_fails_an_agent_that_pays_less_and_pays_nothing_itself(remit):
    remit("new", "shop")
    agent = remit.cwd / "shop/agent.py"
    agent.write_text(agent.read_text().replace("cents=order.cents", "cents=order.cents // 2"))
    gate = *REMIT, "eval", "run", "evals.jsonl", "app", "agent:work"
    result = Terminal(remit.env, agent.parent).run(*gate)
    assert result.returncode == 3 and "with cents 2000, not 4000" in result.stdout
    assert not agent.with_name("payments.db").exists()


def test_new_overwrites_nothing(remit):
    (remit.cwd / "shop").mkdir()
    (remit.cwd / "shop/policy.cedar").write_text("mine")
    assert "already exists" in remit.error("new", "shop")
    assert [file.read_text() for file in (remit.cwd / "shop").iterdir()] == ["mine"]


def test_help_and_import_load_no_heavy_library(remit):
    """This is what keeps them quick."""
    result = remit.run(sys.executable, "-X", "importtime", "-m", "remit", "--help")
    assert "Supervise" in result.stdout
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"aiokafka", "asyncio", "confluent_kafka", "msgspec", "pydantic", "rich"}
