"""Notes that ride in messages' metadata, so that they outlive a process as a checkpoint does."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from remit.agents.calls import Told
from remit.streams.client.run import Run

_KEY = "remit"


def noted(run: Run, told: Iterable[Told] = (), **more: object) -> dict[str, Any]:
    calls = [asdict(replace(it, text="")) for it in told]
    return {_KEY: {"task": _task_of(run), "told": calls, **more}}


def note_on(run: Run, message: BaseMessage) -> dict[str, Any]:
    note: dict[str, Any] = message.response_metadata.get(_KEY, {})
    return note if note.get("task") == _task_of(run) else {}


def told_in(run: Run, messages: Sequence[BaseMessage]) -> list[Told]:
    """The last that was said of each write."""
    told = (Told(**it) for message in messages for it in note_on(run, message).get("told", ()))
    return list({it.step: it for it in told}.values())


def has_foreign_results(run: Run, messages: Sequence[BaseMessage]) -> bool:
    """From the graph's own tools, or from another session: policy has not heard of either."""
    results = (it.response_metadata.get(_KEY, {}) for it in messages if isinstance(it, ToolMessage))
    return any(run.session not in note.get("task", ())[:1] for note in results)


def since_prompt(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """From the user's last message on."""
    prompts = (at for at, it in enumerate(messages) if isinstance(it, HumanMessage))
    return messages[max(prompts, default=0) :]


def _task_of(run: Run) -> list[str]:
    return [run.session, run.agent, run.task]
