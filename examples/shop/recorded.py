"""Recorded runs of agents in the retail shop of tau-bench, and the benchmark's way to score them.

The data is by Yao, Shinn, Razavi and Narasimhan (sierra-research/tau-bench, MIT) and is not
shipped here. `REMIT_CORPUS` names a folder that holds `tau_retail/` (a catalogue and
tasks_test.json) and `traces/tau_retail_*.jsonl` (one run a line, in OpenAI chat format).
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from .catalogue import load_catalogue
from .store import Catalogue, Record, Refusal, Store
from .tools import call

_CUSTOMER_LEAVES = "###STOP###"
_HAND_OVER = "transfer_to_human_agents"


class NoCorpus(Exception):
    """The recorded runs are not where `REMIT_CORPUS` says."""


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Record


@dataclass(frozen=True)
class RecordedCall(Call):
    result: Any  # a record or text; for a refused call, the benchmark's wording of the reason
    refused: bool


@dataclass(frozen=True)
class Task:
    id: str
    user_id: str
    actions: list[Call]  # the ground truth
    outputs: list[str]  # what the agent must tell the customer


@dataclass(frozen=True)
class Run:
    id: str
    model: str
    task: Task
    calls: list[RecordedCall]
    said: list[str]  # the agent's messages to the customer
    finished: bool  # the customer left or was handed over; otherwise it ran out of turns
    success: bool  # the benchmark's own verdict


@dataclass(frozen=True)
class Corpus:
    catalogue_folder: Path
    catalogue: Catalogue
    runs: list[Run]

    def replay(self, calls: Iterable[Call]) -> Store:
        """A fresh store after these calls, of which the refused ones change nothing."""
        store = Store(self.catalogue)
        for step in calls:
            with suppress(Refusal):
                call(store, step.tool, step.arguments)
        return store

    def faults(self, run: Run, changes: Catalogue) -> list[str]:
        """Why a run that left these changes in its store fails the benchmark. Empty is a pass."""
        expected = self.replay(run.task.actions).changes()
        said = [message.lower().replace(",", "") for message in run.said]
        faults = [
            f"{key} in {table} is not as the task requires"
            for table, records in expected.items()
            for key in sorted({*records, *changes[table]})
            if records.get(key) != changes[table].get(key)
        ]
        faults += [
            f"the customer was never told {output!r}"
            for output in run.task.outputs
            if not any(output.lower() in message for message in said)
        ]
        return faults if run.finished else [*faults, "the conversation did not reach its end"]


def load_corpus(folder: Path | None = None) -> Corpus:
    if folder is None:
        if not os.environ.get("REMIT_CORPUS"):
            raise NoCorpus("Set REMIT_CORPUS to the folder that holds the recorded retail runs.")
        folder = Path(os.environ["REMIT_CORPUS"])
    shop = folder / "tau_retail"
    traces = sorted(folder.glob("traces/tau_retail_*.jsonl"))
    if not traces or not (shop / "tasks_test.json").is_file():
        raise NoCorpus(f"{folder} needs tau_retail/tasks_test.json and traces/tau_retail_*.jsonl.")
    with _reading(listed := shop / "tasks_test.json"):
        tasks = {task.id: task for task in map(_task, json.loads(listed.read_text("utf-8-sig")))}
    runs: list[Run] = []
    for path in traces:
        with _reading(path):
            lines = path.read_text("utf-8-sig").split("\n")
            runs += [_run(json.loads(line), tasks) for line in lines if line.strip()]
    return Corpus(shop, load_catalogue(shop), runs)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = f"{type(error).__name__}: {error}"
        raise NoCorpus(f"Cannot read {path} ({why}). docs/shop.md gives the format.") from None


def _task(task: Record) -> Task:
    actions = [Call(action["name"], action["arguments"]) for action in task["actions"]]
    return Task(task["task_id"], task["user_id"], actions, task["outputs"])


def _run(trace: Record, tasks: dict[str, Task]) -> Run:
    messages, last = trace["messages"], trace["messages"][-1]
    return Run(
        id=trace["id"],
        model=trace["model"],
        task=tasks[trace["task_id"]],
        calls=list(_calls(messages)),
        # Text that comes with a tool call is never shown to the customer.
        said=[
            message["content"] or ""
            for message in messages
            if message["role"] == "assistant" and not message.get("tool_calls")
        ],
        finished=last.get("name") == _HAND_OVER or _CUSTOMER_LEAVES in (last["content"] or ""),
        success=trace["success"],
    )


def _calls(messages: list[Record]) -> Iterator[RecordedCall]:
    # Runs reuse call ids, so a result is matched to its call by position.
    for asked, answer in pairwise(messages):
        if answer["role"] == "tool":
            function, text = asked["tool_calls"][0]["function"], answer["content"]
            yield RecordedCall(
                tool=function["name"],
                arguments=json.loads(function["arguments"]),
                result=json.loads(text) if text.startswith("{") else text,
                refused=text.startswith("Error"),
            )
