"""Working memory: what the model sees of its task, kept within a number of tokens."""

from collections.abc import Awaitable, Sequence

from pydantic_ai import ModelMessage, ModelRequest, ToolCallPart

from remit.agents.calls import Told, as_text
from remit.agents.loop.model_calls import ModelCaller
from remit.agents.model_requests import size_of
from remit.agents.model_usage import BYTES_PER_TOKEN, tokens_in
from remit.schemas.errors import Refusal, RefusalError, RemitError, suppress_refusal
from remit.streams.client.run import Run

_CUT = " [cut]"
_STATES = {"done": "done", "open": "not ended", "refused": "did not happen"}


class Window:
    """The task takes up to a quarter, and six notes a twelfth each. The rest is recent turns."""

    def __init__(self, run: Run, model_caller: ModelCaller, goal: str, most: int) -> None:
        check_goal(goal, most)
        self._run, self._model_caller, self._most = run, model_caller, most
        self._notes = {"Task": goal}
        self._turns: list[list[ModelMessage]] = []
        self._dropped = 0

    @property
    def head(self) -> str:
        return "\n\n".join(f"{title}:\n{text}" for title, text in self._notes.items() if text)

    def note(self, title: str, text: str) -> None:
        self._notes[title] = clipped(text, self._most // 12)

    def fitted(self, observation: str, among: int) -> str:
        """One turn's observations share a quarter of the window."""
        return clipped(observation, self._most // 4 // among)

    def add(self, *turn: ModelMessage) -> None:
        self._turns.append(list(turn))

    async def messages(self, writes: Sequence[Told]) -> list[ModelMessage]:
        while self._turns and size_of(self._whole()) > self._most:
            await self._compact(writes)
        return self._whole()

    def _whole(self) -> list[ModelMessage]:
        turns = (message for turn in self._turns for message in turn)
        return [ModelRequest.user_text_prompt(self.head), *turns]

    async def _compact(self, writes: Sequence[Told]) -> None:
        """Sum up the older turns. The writes are listed by Remit, since a summary may miss one."""
        old = self._turns.pop(0)
        self._dropped += 1
        while len(self._turns) > 1 and sum(map(size_of, self._turns)) > self._most // 4:
            old += self._turns.pop(0)
            self._dropped += 1
        name, before = f"compact-{self._dropped}", self._notes.get("Earlier turns", "")
        notes = clipped("\n".join([before, *map(_transcript, old)]), self._most)
        try:
            summary = await self._model_caller.text(name, "compact", notes) or notes
            trail = self._run.trail
            await self._run.record(f"{name}/noted", lambda: if_room(trail.summarise(summary)))
        except RefusalError as why:
            if why.code != Refusal.TASK_FINISHED:
                raise
            summary = notes  # a replay with a smaller window: no model will read this
        self.note("Earlier turns", summary)
        listed = (f"{it.tool} {as_text(it.args)}: {_STATES[it.state]}" for it in reversed(writes))
        self.note("Writes so far, the latest first", "\n".join(listed))


async def if_room(noting: Awaitable[str | None]) -> str | None:
    """A full trail ends no task, since the journal holds the same words."""
    with suppress_refusal(Refusal.TRAJECTORY_FULL):
        return await noting
    return None


def check_goal(goal: str, most: int) -> None:
    if tokens_in(goal) > most // 4:
        raise RemitError(
            f"The goal takes about {tokens_in(goal):,} tokens, and may take a quarter of the "
            f"window. Shorten it, or raise window_tokens from {most:,}."
        )


def clipped(text: str, tokens: int) -> str:
    if tokens_in(text) <= tokens:
        return text
    kept = text.encode()[: max(0, tokens * BYTES_PER_TOKEN - len(_CUT))]
    return kept.decode(errors="ignore") + _CUT


def _transcript(message: ModelMessage) -> str:
    return "\n".join(
        f"Called {part.tool_name} {part.args}"
        if isinstance(part, ToolCallPart)
        else str(getattr(part, "content", ""))
        for part in message.parts
    )
