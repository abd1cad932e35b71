"""The shop against 215 runs that were recorded in another implementation of it."""

import inspect
import json
import os
from dataclasses import replace

import pytest

from examples.shop.recorded import NoCorpus, load_corpus
from examples.shop.store import Refusal, Store
from examples.shop.tools import TOOLS, WRITES, call


@pytest.fixture(scope="module")
def corpus():
    if not os.environ.get("REMIT_CORPUS"):
        pytest.skip("REMIT_CORPUS does not name the folder of recorded runs")
    return load_corpus()


def test_the_tools_are_the_benchmarks(corpus):
    described = json.loads((corpus.catalogue_folder / "tools.json").read_text())
    assert {tool["name"]: (tool["writes"], list(tool["arguments"])) for tool in described} == {
        name: (name in WRITES, list(inspect.signature(tool).parameters)[1:])
        for name, tool in TOOLS.items()
    }


def test_every_recorded_result_is_reproduced(corpus):
    calls, writes_refused = 0, []
    for run in corpus.runs:
        store = Store(corpus.catalogue)
        for step in run.calls:
            try:
                result, refused = call(store, step.tool, step.arguments), False
                assert result == step.result, (run.id, step.tool)
            except Refusal:
                refused = True
            assert refused == step.refused, (run.id, step.tool)
            calls += 1
            if step.tool in WRITES:
                writes_refused.append(refused)
    assert (len(corpus.runs), calls) == (215, 1714)
    assert (sum(writes_refused), len(writes_refused)) == (46, 335)


def test_every_verdict_is_the_benchmarks(corpus):
    passed = [not corpus.faults(run, corpus.replay(run.calls).changes()) for run in corpus.runs]
    assert passed == [run.success for run in corpus.runs]
    assert sum(passed) == 149


def test_a_pass_needs_the_writes_the_answers_and_an_ending(corpus):
    run = next(
        run
        for run in corpus.runs
        if run.success and run.task.outputs and corpus.replay(run.calls).changes()["orders"]
    )
    changes = corpus.replay(run.calls).changes()
    assert "not as the task requires" in corpus.faults(run, corpus.replay([]).changes())[0]
    assert "never told" in corpus.faults(replace(run, said=[]), changes)[0]
    assert "did not reach its end" in corpus.faults(replace(run, finished=False), changes)[0]


def test_a_missing_corpus_is_explained(tmp_path, monkeypatch):
    monkeypatch.delenv("REMIT_CORPUS", raising=False)
    with pytest.raises(NoCorpus, match="Set REMIT_CORPUS"):
        load_corpus()
    with pytest.raises(NoCorpus, match="needs tau_retail"):
        load_corpus(tmp_path)


@pytest.mark.parametrize("line", ['{"id": "cut sho', "[]", "{}"])
def test_a_damaged_trace_file_is_named(tmp_path, line):
    for name, text in {
        "tau_retail/tasks_test.json": "[]",
        "traces/tau_retail_a.jsonl": line,
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    with pytest.raises(NoCorpus, match=r"Cannot read .*tau_retail_a\.jsonl"):
        load_corpus(tmp_path)
