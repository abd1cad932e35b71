"""The OpenAI Agents SDK, and a scripted model for it."""

import json

import agents
from agents.testing import assistant_message, function_call
from pydantic_ai import messages as said
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

agents.set_trace_processors([])  # or it would send each run's trace to OpenAI
agents.set_tracing_disabled(True)


class Scripted(agents.Model):
    """Puts the SDK's requests to a `Script`, so that one script serves every adapter."""

    def __init__(self, script):
        self.script, self.model = script, script.model_id

    async def get_response(self, *, input, tools, **_):
        offer = ModelRequestParameters(function_tools=[ToolDefinition(name=t.name) for t in tools])
        reply = await self.script.request(_messages(input), None, offer)
        counts = {"input_tokens": reply.usage.input_tokens, "output_tokens": 20}
        return agents.ModelResponse([*map(_item, reply.parts)], agents.Usage(1, **counts), None)

    def stream_response(self, *args, **options):
        raise NotImplementedError


def _item(part):
    if isinstance(part, said.TextPart):
        return assistant_message(part.content)
    text = part.args if isinstance(part.args, str) else json.dumps(part.args)
    return function_call(part.tool_name, text, call_id=part.tool_call_id)


def _messages(items):
    messages = []
    for item in items:
        if item.get("role") == "user" or "output" in item:
            part = said.UserPromptPart(item.get("output") or item["content"])
            messages.append(said.ModelRequest([part]))
        elif not isinstance(messages[-1], said.ModelResponse):
            messages.append(said.ModelResponse([]))
    return messages
