"""What an agent is built from, how it is run, and the news of what it left pending."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from agents import Agent, Model, MultiProvider, RunConfig, Runner, RunResult, ToolExecutionConfig

from remit.agents.calls import Calls
from remit.agents.granted import tools_of_turn
from remit.agents.model_usage import Prices
from remit.agents.openai_agents.replies import JournalledModel, Replies
from remit.agents.openai_agents.tools import Tools, left_open
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.streams.client.run import Run


class Governed:
    """One turn of one run. Its `tools` make only calls that one of its models has asked for."""

    def __init__(self, replies: Replies) -> None:
        self._replies, self.tools = replies, replies.tools.all

    def model(self, model: Model | str) -> Model:
        """The same model, with each call budgeted and each reply journalled."""
        wrapped = MultiProvider().get_model(model) if isinstance(model, str) else model
        return JournalledModel(wrapped, self._replies)

    async def run(
        self,
        agent: Agent[Any],
        input: str | list[Json],
        *,
        run_config: RunConfig | None = None,
        **options: Any,
    ) -> RunResult:
        """`Runner.run`, with calls made in order, and Remit's exceptions raised as they are."""
        config = run_config or RunConfig(tool_not_found_behavior="return_error_to_model")
        if config.model is not None:
            raise RemitError("RunConfig.model would bypass Remit. Give each agent governed.model.")
        execution = config.tool_execution or ToolExecutionConfig()
        in_order = replace(execution, max_function_tool_concurrency=1)
        try:
            config = replace(config, tool_execution=in_order)
            return await Runner.run(agent, input, run_config=config, **options)
        finally:
            self._replies.tools.require_answers()


async def govern(
    run: Run,
    *,
    turn: str = "turn",
    pending: Literal["wait", "tell"] = "wait",
    untrusted: bool = False,
    prompt_version: str = "1",
    prices: Prices | None = None,
) -> Governed:
    """`turn` names this run of the agent within the task.

    With `pending="tell"`, a call that waits for a human is reported as pending. `untrusted` says
    that the input holds a stranger's words.
    """
    granted, safety = await tools_of_turn(run, turn, pending, untrusted=untrusted)
    tools = Tools(run, granted, safety, wait=pending == "wait")
    return Governed(Replies(run, turn, tools, prompt_version, prices or {}))


async def outcomes(run: Run, history: Sequence[Json]) -> str:
    """Wait for each call that this history left pending. Say how they ended, for the model."""
    calls = Calls(run, (), wait=True)
    ended = [await calls.make(it.step, it.tool, it.args) for it in await left_open(run, history)]
    return "\n".join(it.news for it in ended)
