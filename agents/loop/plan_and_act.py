"""Plan, then act and observe, until there is a verdict or a human is needed."""

import itertools
from collections.abc import Collection

import pydantic_core
from pydantic_ai import ModelRequest, ModelResponse, ToolCallPart, ToolDefinition, ToolReturnPart

from remit.agents.calls import Calls, as_text
from remit.agents.granted import granted_tools
from remit.agents.loop.completion import Result, claim
from remit.agents.loop.decisions import MAX_INPUTS, asking_confidence, confidence_from, derive
from remit.agents.loop.model_calls import ModelCaller, fault_of
from remit.agents.loop.options import LoopOptions
from remit.agents.loop.prompts import ASK, CONFIDENCE, ESCALATE, GIVE_UP, SEARCH
from remit.agents.loop.retrieval import Retriever
from remit.agents.loop.window import Window
from remit.agents.model_requests import definition
from remit.apps.verifiers import Verdict
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, canonical
from remit.storage.secret_fields import has_secrets
from remit.streams.client.run import Run

LOOP = "loop"
MAX_CALLS = 16  # in one reply
MAX_FAULTS = 3  # in a row


class _GaveUp(Exception):
    """Ends the reply there, so none of its later calls is made."""


class Work:
    """Everything that it branches on is in the journal, so each run takes the same path."""

    def __init__(self, run: Run, options: LoopOptions, goal: str, tools: dict[str, str]) -> None:
        self._run, self._options, self._goal = run, options, goal
        self._model_caller = ModelCaller(run, options)
        self._window = Window(run, self._model_caller, goal, options.window_tokens)
        self._evidence: list[str] = []  # the artifacts and operations that the model has seen
        self._retriever = Retriever(run, options, self._model_caller, self._evidence)
        self._reads = {name for name in tools if tools[name] == "read"}
        self._with_secrets: set[str] = set()
        self._calls = Calls(run, self._reads, wait=True)
        self._granted: Collection[str] = tools
        self._own = [*([SEARCH] if options.sources else []), ASK, ESCALATE]
        self._own += [GIVE_UP] if options.undo_on_failure else []
        self._faults = 0

    async def finish(self, state: Json) -> Result:
        window, tools = self._window, await self._offer()
        window.note("Your state", "" if state is None else as_text(state))
        window.note("Views of this session", await self._retriever.read_views())
        window.note("Earlier tasks that were verified", await self._retriever.remember(self._goal))
        listed = "\n".join(f"{tool.name}: {tool.description or ''}" for tool in tools)
        plan = await self._model_caller.text("plan", "plan", f"{window.head}\n\nTools:\n{listed}")
        window.note("Plan", plan)
        for turn in itertools.count(1):
            try:
                if result := await self._turn(f"act-{turn}", tools):
                    return Result(*result, LOOP)
            except _GaveUp as why:
                await self._run.fail(str(why))
                return Result(str(why), Verdict(False, str(why)), LOOP)
            if turn % self._options.max_turns == 0:
                self._hear(await self._human(f"It has taken {turn} turns, and is not done."))
        raise AssertionError("unreachable")

    async def _offer(self) -> list[ToolDefinition]:
        granted = await granted_tools(self._run)
        tools = [definition(tool) for tool in granted if tool.name in self._granted]
        open_tools = {it.name for it in tools if not has_secrets(it.parameters_json_schema)}
        self._with_secrets = set(self._granted) - open_tools
        tools = [it if it.name in self._reads else asking_confidence(it) for it in tools]
        return [*tools, *self._own]

    async def _turn(self, name: str, tools: list[ToolDefinition]) -> tuple[str, Verdict] | None:
        messages = await self._window.messages(self._calls.writes)
        reply = await self._model_caller.reply(name, "act", messages, tools)
        fault = fault_of(reply)
        if len(reply.tool_calls) > MAX_CALLS:
            fault = f"a reply may make {MAX_CALLS} calls, so none was made"
        self._faults = self._faults + 1 if fault else 0
        if fault and self._faults % MAX_FAULTS == 0:
            failing = f"The model has failed {self._faults} times in a row, up to {name}: {fault}"
            self._hear(await self._human(failing))
        elif fault:
            self._hear(f"Your last reply could not be used: {fault}")
        elif reply.tool_calls:
            await self._act(name, reply)
        else:
            answer = (reply.text or "").strip()
            await derive(self._run, reply, {"answer": answer}, self._evidence)
            ruling = await claim(self._run, self._options, f"{name}/verdict", self._goal, answer)
            if isinstance(ruling, Verdict):
                return answer, ruling
            self._hear(f"The task is not done: {ruling}", reply)
        return None

    def _hear(self, text: str, *after: ModelResponse) -> None:
        self._window.add(*after, ModelRequest.user_text_prompt(self._window.fitted(text, 1)))

    async def _act(self, name: str, reply: ModelResponse) -> None:
        seen = []
        for at, call in enumerate(reply.tool_calls, 1):
            text = await self._observe(f"{name}.{at}", reply, call)
            text = self._window.fitted(text, len(reply.tool_calls))
            seen.append(ToolReturnPart(call.tool_name, text, call.tool_call_id))
        self._window.add(reply, ModelRequest(seen))

    async def _observe(self, name: str, reply: ModelResponse, call: ToolCallPart) -> str:
        tool, args = call.tool_name, _arguments(call)
        own = next((each for each in self._own if each.name == tool), None)
        if not own and tool not in self._granted:
            return "It was not tried: there is no such tool."
        if args is None:
            return "It was not tried: the arguments must be a JSON object, with numbers below 2^53."
        if not own:
            return await self._call(name, reply, tool, args)
        [wanted] = own.parameters_json_schema["required"]
        if not (isinstance(text := args.get(wanted), str) and text.strip()):
            return f"It was not tried: {wanted} must be some text."
        if own is GIVE_UP:
            await derive(self._run, reply, {"give_up": text}, self._evidence)
            raise _GaveUp(text)
        if own is ESCALATE:
            return await self._human(text)
        return await (self._retriever.search if own is SEARCH else self._retriever.ask)(name, text)

    async def _call(self, name: str, reply: ModelResponse, tool: str, args: dict[str, Json]) -> str:
        stated = args.pop(CONFIDENCE, None)
        if tool in self._reads:
            told = await self._calls.make(name, tool, args, self._evidence[-MAX_INPUTS:])
        else:
            shown = None if tool in self._with_secrets else args
            decided = {"call": tool, "args": shown, "confidence": stated}
            rests_on = await derive(self._run, reply, decided, self._evidence)
            confidence = confidence_from(stated, self._run)
            told = await self._calls.make(name, tool, args, rests_on, confidence)
        if told.state == "done":
            self._evidence.append(self._run.step(told.step).key)
        return told.text

    async def _human(self, question: str) -> str:
        return f"A human says: {await self._run.escalate(question) or 'Go on.'}"


def _arguments(call: ToolCallPart) -> dict[str, Json] | None:
    try:
        args = pydantic_core.from_json(str(call.args or "{}"))
        canonical(args)
    except (ValueError, RefusalError):
        return None
    return args if isinstance(args, dict) else None
