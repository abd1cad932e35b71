"""What the model decided: how sure it was, and a derived artifact that says from what."""

from dataclasses import replace

from pydantic_ai import ModelResponse, ToolDefinition

from remit.agents.loop.model_calls import versions_of
from remit.agents.loop.prompts import CONFIDENCE, CONFIDENCE_SCHEMA
from remit.agents.loop.window import if_room
from remit.schemas.hashing import Json
from remit.streams.client.run import Run

MAX_INPUTS = 64


def asking_confidence(write: ToolDefinition) -> ToolDefinition:
    schema = write.parameters_json_schema
    asked = {
        "properties": schema.get("properties", {}) | {CONFIDENCE: CONFIDENCE_SCHEMA},
        "required": [*schema.get("required", ()), CONFIDENCE],
    }
    return replace(write, parameters_json_schema=schema | asked)


def confidence_from(stated: Json, run: Run) -> float | None:
    """Where the budget has a floor, a model that does not say how sure it is counts as unsure."""
    if type(stated) in (int, float) and 0 <= stated <= 1:
        return float(stated)
    return 0.0 if run.budget.confidence else None


async def derive(
    run: Run, reply: ModelResponse, decided: dict[str, Json], inputs: list[str]
) -> list[str]:
    """What a call rests on. A later run makes the same artifact, which is then kept once."""
    inputs, versions = inputs[-MAX_INPUTS:], versions_of(reply)
    if not versions:  # an earlier release journalled this reply
        return inputs
    model, prompt = versions["model"], versions["prompt"]
    artifact = await if_room(run.trail.derive(decided, inputs=inputs, model=model, prompt=prompt))
    return [artifact] if artifact else inputs
