import re
import shlex
from pathlib import Path

import click
import pytest

from remit.cli import main
from remit.insight.evals import evaluate, read_cases
from remit.insight.runs import Run
from tests.insight.samples import REFUND


def examples(page, language):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8")
    found = "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
    assert found
    return found


@pytest.mark.parametrize("page", ["drift", "precedents"])
def test_the_examples_on_the_page_run(page):
    exec(examples(page, "python"), {})


@pytest.mark.parametrize("page", ["drift", "evals", "history", "precedents", "rollout"])
def test_the_commands_on_the_page_have_those_verbs_and_options(page):
    for line in examples(page, "sh").splitlines():
        command, words = main, shlex.split(line)[1:]
        while words and isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
        _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
        assert left_over == []


def test_the_case_on_the_page_passes_one_refund_and_fails_two(tmp_path):
    (file := tmp_path / "set.jsonl").write_text(examples("evals", "json"))
    runs = [Run("r", task="kettle", steps=(REFUND,) * count) for count in (1, 2)]
    assert [evaluate(read_cases(file), [run]).score for run in runs] == [1, 0]
