"""A scripted chat model, and the manual's code."""

import secrets

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from remit.agents.langgraph import govern
from tests.api.test_pages import blocks

GOAL = "Refund order A1."

manual = {}
exec("\n".join(blocks("langgraph.md")), manual)


def call(tool, id=None, /, **args):
    return {"name": tool, "args": args, "id": id}


def refund(cents, order_id="A1", id=None):
    return call("refund", id, order_id=order_id, cents=cents)


class Script(BaseChatModel):
    """Its nth reply in a conversation is its nth line, or its last. Call ids are new each time."""

    lines: tuple
    model_name: str
    asked: list
    offered: list

    def __init__(self, *lines, name="one"):
        super().__init__(lines=lines, model_name=name, asked=[], offered=[])

    @property
    def _llm_type(self):
        return "script"

    @property
    def heard(self):
        return [it.text for it in self.asked[-1] if isinstance(it, ToolMessage)]

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **_):
        self.asked.append(messages)
        self.offered.append({it["function"]["name"] for it in tools if "function" in it})
        turn = sum(isinstance(message, AIMessage) for message in messages)
        line = self.lines[min(turn, len(self.lines) - 1)]
        if isinstance(line, type):
            raise line
        text, calls = (line, []) if isinstance(line, str) else ("", line)
        calls = calls if isinstance(calls, list) else [calls]
        reply = AIMessage(
            text,
            tool_calls=[it | {"id": it["id"] or secrets.token_hex(4)} for it in calls],
            usage_metadata={"input_tokens": 300, "output_tokens": 20, "total_tokens": 320},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def prebuilt(governed, model, checkpointer=None):
    return create_agent(governed.model(model), governed.tools, checkpointer=checkpointer)


GRAPHS = {"create_agent": prebuilt, "own graph": manual["build"]}


async def work(run, model, graph=prebuilt, goal=GOAL, **terms):
    result = await graph(await govern(run, **terms), model).ainvoke({"messages": [goal]})
    return result["messages"]


async def approve(runtime):
    [item] = runtime.inbox()
    await runtime.client.human("lead").approve(item.session, item.key, item.operation.binding)
