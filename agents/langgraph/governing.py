"""What a graph is built from, and the news of what it left pending."""

from collections.abc import Sequence
from typing import Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from remit.agents.calls import Calls
from remit.agents.granted import tools_of_turn
from remit.agents.langgraph.history import noted, told_in
from remit.agents.langgraph.replies import JournalledModel, Replies
from remit.agents.langgraph.tools import Tools
from remit.agents.model_usage import Prices
from remit.schemas.errors import RemitError
from remit.streams.client.run import Run


class Governed:
    """One turn of one run. Its `tools` make only calls that one of its models has asked for."""

    def __init__(self, replies: Replies, tools: list[BaseTool]) -> None:
        self._replies, self.tools = replies, tools

    def model(self, model: BaseChatModel) -> BaseChatModel:
        """The same model, with each call budgeted and each reply journalled."""
        if not isinstance(model, BaseChatModel):
            raise RemitError(
                f"governed.model takes a chat model, and not a {type(model).__name__}. "
                "Make one with init_chat_model, and bind tools to what governed.model returns."
            )
        return JournalledModel(wrapped=model, replies=self._replies, cache=False)


async def govern(
    run: Run,
    *,
    turn: str = "turn",
    pending: Literal["wait", "tell"] = "wait",
    untrusted: bool = False,
    prompt_version: str = "1",
    prices: Prices | None = None,
) -> Governed:
    """`turn` names this invocation of the graph within the task.

    With `pending="tell"`, a call that waits for a human is reported as pending. `untrusted` says
    that the input holds a stranger's words.
    """
    granted, safety = await tools_of_turn(run, turn, pending, untrusted=untrusted)
    tools = Tools(run, turn, granted, safety, wait=pending == "wait")
    return Governed(Replies(run, turn, tools, prompt_version, prices or {}), tools.all)


async def outcomes(run: Run, messages: Sequence[BaseMessage]) -> HumanMessage | None:
    """Wait for each call that these messages left pending. Say how they ended, for the model."""
    calls = Calls(run, (), wait=True)
    left = [it for it in told_in(run, messages) if it.state == "open"]
    ended = [await calls.make(it.step, it.tool, it.args) for it in left]
    news = "\n".join(it.news for it in ended)
    return HumanMessage(news, response_metadata=noted(run, ended)) if ended else None
