"""The replies that stand in for a model. They were written as a script, and came from no model.

Each is given only if the model has been sent the words that it rests on.
"""

import re

from pydantic_ai import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from tests.agents.desk import call, told_in

REPLACE = "If an item arrives damaged, send a replacement"
REFUND = "sent a replacement before, do not send another"


def _reading(order_id):
    return [
        ([], call("remit_search", query="an item arrives damaged")),
        ([REPLACE], call("get_order", order_id=order_id)),
    ]


def _write(tool, order_id, confidence=0.9, **more):
    return call(tool, order_id=order_id, remit_confidence=confidence, **more)


REPLIES = {
    "A1": [
        *_reading("A1"),
        (["4200"], _write("reserve_stock", "A1")),
        (["Reserved."], _write("ship", "A1")),
        (["Shipped."], TextPart("I sent a replacement kettle.")),
    ],
    "A2": [
        *_reading("A2"),
        ([REFUND, "I sent a replacement kettle.", "3500"], _write("refund", "A2", cents=3500)),
        (["Refunded."], TextPart("I refunded the lamp.")),
    ],
    "B1": [
        *_reading("B1"),
        (["2800"], _write("reserve_stock", "B1")),
        (["Reserved."], _write("ship", "B1")),
        (["No courier"], call("remit_give_up", reason="The vase cannot be shipped.")),
    ],
    "C1": [*_reading("C1"), (["stove"], _write("reserve_stock", "C1", 0.4))],
}


def scripted():
    """It has one way of reading a prompt. Told of no policy or terms, it refunds at once."""

    async def reply(messages, info):
        if not info.function_tools:
            return ModelResponse([TextPart("Read the policy, then settle the ticket.")])
        heard = "\n".join(told_in(messages))
        order_id = re.search(r"order (\w\d)", heard)[1]
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        if not re.search("policy|terms", info.instructions):
            hasty = [_write("refund", order_id, cents=2000), TextPart("I refunded it.")]
            return ModelResponse([hasty[min(turn, 1)]])
        needs, part = REPLIES[order_id][turn]
        assert [words for words in needs if words not in heard] == []
        return ModelResponse([part])

    return FunctionModel(reply, model_name="script")
