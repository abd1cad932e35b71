"""What the log and `why` tell, in forms that a test can compare."""

from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision


def decisions_of(runtime, session="ticket"):
    decisions = (decode(record.value, Decision) for record in runtime._records())
    return [each for each in decisions if each.session == session]


def told(graph):
    titles = {node.id: node.title for node in graph.nodes}
    return {(titles[it.source], it.relation, titles[it.target], it.basis) for it in graph.edges}
