"""Which spans of a trace make one run. A trace may hold the work of several agents."""

from dataclasses import dataclass, field, replace
from typing import Any

from remit.insight.traces.dialects import AGENT, INFERENCES, INPUT, OPERATION, OUTPUT, as_genai
from remit.insight.traces.otlp import Span

_MAX_ANCESTORS = 256
_WORK = (*INFERENCES, "execute_tool", "retrieval")
_SHARED = ("user.id", "enduser.id", "gen_ai.conversation.id")


@dataclass(slots=True)
class Trace:
    line: int
    spans: dict[str, Span] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    """Of every span, since an HTTP request's may stand between an agent and its tool."""
    fault: str | None = None

    def add(self, span: Span) -> None:
        self.parents[span.span_id] = span.parent_id
        try:
            if found := as_genai(span):
                self.spans[span.span_id] = found
        except ValueError as error:
            self.fault = self.fault or str(error)

    def runs(self) -> list[list[Span]]:
        """The spans of each agent's invocation, in the order in which they began."""
        if self.fault:
            raise ValueError(self.fault)
        ordered = sorted(self.spans.values(), key=lambda span: (span.start_ns, span.span_id))
        above = self._nearest_above()
        spans = _without_wrappers(ordered, above)
        agents = [span for span in spans if span.attributes[OPERATION] == "invoke_agent"]
        groups: dict[str, list[Span]] = {}
        for span in spans:
            groups.setdefault(_owner(span, above, agents), []).append(span)
        busy = [group for group in groups.values() if any(map(_tells_of_work, group))]
        if len(busy) < 2 or (len(agents) < 2 and len(set(map(_name, spans)) - {""}) < 2):
            return [spans] if spans else []
        shared = _shared(spans)
        return [[replace(it, attributes=shared | it.attributes) for it in run] for run in busy]

    def _nearest_above(self) -> dict[str, Span]:
        above: dict[str, Span] = {}
        for span_id in self.spans:
            at = span_id
            for _ in range(_MAX_ANCESTORS):
                if not (at := self.parents.get(at, "")):
                    break
                if at in self.spans:
                    above.setdefault(span_id, self.spans[at])
            else:
                raise ValueError(f"span {span_id} has more than {_MAX_ANCESTORS} ancestors")
        return above


def _without_wrappers(spans: list[Span], above: dict[str, Span]) -> list[Span]:
    """A framework and the model's client may each record one inference. It counts once."""
    inner = {
        outer.span_id: span
        for span in spans
        if (outer := above.get(span.span_id))
        and span.attributes[OPERATION] in INFERENCES
        and outer.attributes[OPERATION] in INFERENCES
    }
    kept = {span.span_id: span for span in spans}
    for outer_id, span in inner.items():
        outer = kept[outer_id]
        attributes = outer.attributes | {k: v for k, v in span.attributes.items() if v}
        kept[span.span_id] = replace(span, attributes=attributes, events=outer.events + span.events)
    return [span for span in kept.values() if span.span_id not in inner]


def _owner(span: Span, above: dict[str, Span], agents: list[Span]) -> str:
    """The nearest invocation at or above the span; failing that, the agent that it names."""
    at: Span | None = span
    while at:
        outer = above.get(at.span_id)
        if at.attributes[OPERATION] == "invoke_agent":
            # A caller and a remote agent may each record one invocation.
            is_echo = outer and outer.attributes[OPERATION] == "invoke_agent"
            if not (outer and is_echo and _name(outer) == _name(at)):
                return at.span_id
        at = outer
    named = [agent for agent in agents if _name(agent) == _name(span)]
    return named[0].span_id if len(named) == 1 else f"agent {_name(span)}"


def _name(span: Span) -> str:
    return str(span.attributes.get(AGENT) or span.attributes.get("gen_ai.agent.id") or "")


def _tells_of_work(span: Span) -> bool:
    get = span.attributes.get
    return bool(get(OPERATION) in _WORK or get(INPUT) or get(OUTPUT) or span.events or span.failed)


def _shared(spans: list[Span]) -> dict[str, Any]:
    """A user or conversation that the trace names once holds for each of its runs."""
    values = {key: {str(v) for it in spans if (v := it.attributes.get(key))} for key in _SHARED}
    return {key: found.pop() for key, found in values.items() if len(found) == 1}
