"""Retrievals and sub-questions. Each is journalled, and a repeat is answered from the first."""

from collections.abc import Awaitable, Callable
from typing import Any

from remit.agents.loop.documents import Documents
from remit.agents.loop.memory import Memory
from remit.agents.loop.model_calls import ModelCaller
from remit.agents.loop.options import LoopOptions
from remit.agents.loop.session_views import SessionView
from remit.agents.loop.vectors import Found
from remit.agents.loop.window import clipped, if_room
from remit.streams.client.recorded_reads import recorded_reads
from remit.streams.client.run import Run

Source = Documents | Memory | SessionView


class Retriever:
    def __init__(
        self, run: Run, options: LoopOptions, model_caller: ModelCaller, evidence: list[str]
    ) -> None:
        """It adds each query artifact's id to `evidence`."""
        self._run, self._options, self._model_caller = run, options, model_caller
        self._known: dict[tuple[str, str], tuple[str, str]] = {}
        self._evidence = evidence

    async def read_views(self) -> str:
        found = [await self._retrieve(it.source, it, "") for it in self._options.views]
        return "\n".join(filter(None, found))

    async def remember(self, goal: str) -> str:
        memory = self._options.memory
        return await self._retrieve("remember", memory, goal) if memory else ""

    async def search(self, name: str, query: str) -> str:
        async def search() -> str:
            sources = self._options.sources
            found = [await self._retrieve(f"{name}/{it.source}", it, query) for it in sources]
            return "\n".join(filter(None, found))

        return await self._cached(name, "search", query, search) or "Nothing was found."

    async def ask(self, name: str, question: str) -> str:
        async def answer() -> str:
            prompt = f"Question: {question}"
            if self._options.sources:
                prompt += f"\n\nPassages:\n{await self.search(f'{name}/search', question)}"
            return await self._model_caller.text(
                name, "answer", clipped(prompt, self._options.window_tokens)
            )

        return await self._cached(name, "ask", question, answer) or "There was no answer."

    async def _cached(
        self, name: str, kind: str, text: str, make: Callable[[], Awaitable[str]]
    ) -> str:
        """Each run rebuilds this cache from its journal, so tasks never share a model's answer."""
        key = kind, " ".join(text.casefold().split())
        if key in self._known:
            first, found = self._known[key]
            await self._run.record(f"{name}/hit", lambda: first, labels={"cache": kind})
        elif found := await make():
            self._known[key] = name, found
        return found

    async def _retrieve(self, name: str, source: Source, query: str) -> str:
        run = self._run

        async def retrieve() -> dict[str, Any]:
            if (recorded := recorded_reads.get()) is None:
                found = await source.read(run, query)
            else:
                found = Found([*recorded.get(source.source, ())], [], "recorded")
            noting = run.trail.query(source.source, query=query, **vars(found))
            return {"read": found.read, "artifact": await if_room(noting)}

        entry = await run.record(name, retrieve, labels={"source": source.source})
        if any(hit.get("untrusted") for hit in entry["read"]):
            await run.record(f"{name}/untrusted", lambda: True, untrusted=True)
        self._evidence += filter(None, [entry["artifact"]])
        return "\n".join(f"[{hit['id']}] {hit['text']}" for hit in entry["read"])
