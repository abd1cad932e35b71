import sys

import pytest

from tests.cli.terminal import Terminal, clean_environment


@pytest.fixture
def remit(tmp_path):
    return Terminal(clean_environment(), tmp_path)


def test_a_new_project_passes_its_own_tests(remit):
    assert "cd my-shop" in remit.text("new", "my-shop")
    result = Terminal(remit.env, remit.cwd / "my-shop").run(sys.executable, "-m", "pytest")
    assert "3 passed" in result.stdout, result.stdout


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
