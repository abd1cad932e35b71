"""The walk from one effect back to its approvers, rule, facts, decision and inputs."""

from collections import deque
from collections.abc import Iterable

from remit.insight.provenance.graph import Edge, Graph, Kind, Node
from remit.insight.provenance.moments import Moment, plain
from remit.insight.provenance.story import VERDICTS, Story, story_of
from remit.kernel.state.task_rows import lineage, task_of
from remit.projections.origins import origin_of
from remit.schemas import operations as e
from remit.schemas.envelopes import Decision
from remit.schemas.errors import Refusal, require
from remit.schemas.forecasts import ForecastMade, ForecastShown
from remit.schemas.hand_offs import HandedOff
from remit.schemas.hashing import Json
from remit.schemas.keys import DECIDER
from remit.schemas.provenance import ArtifactRecorded, Basis, Cited, OutcomeAttached, Remarked
from remit.schemas.settlements import Accepted, Bounced, Confirmed
from remit.schemas.stops import TaskEnded
from remit.schemas.tasks import RunStarted
from remit.schemas.verdicts import BUILT_IN, VerdictGiven
from remit.storage.vault import Vault

MAX_INPUTS = 200
MAX_EARLIER = 10

_ATTEMPTS = {
    e.AttemptGranted: "granted",
    e.AttemptFailed: "failed",
    e.BecameAmbiguous: "became ambiguous",
    Accepted: "accepted by the receiver",
    Confirmed: "confirmed",
    Bounced: "bounced",
    e.ProbeAnswered: "was probed, which settled nothing",
    e.DuplicateDetected: "landed although it had been given up",
}
_HUMANS = {
    e.Approved: "approved by",
    e.Edited: "edited by",
    e.Rejected: "rejected by",
    e.Resolved: "resolved by",
    e.Withdrawn: "withdrawn by",
}
_RULINGS = {e.Authorised: "permitted by", e.Denied: "denied by", e.Held: "held by"}


def why(decisions: Iterable[Decision], key: str, vault: Vault) -> Graph:
    """`decisions` are all those of the operation's session, in order."""
    story = story_of(decisions)
    require(key in story.lives, Refusal.UNKNOWN_OPERATION, f"the session has no operation {key}")
    return _Walk(story, key, vault).graph()


class _Walk:
    def __init__(self, story: Story, key: str, vault: Vault) -> None:
        self._story, self._key, self._vault, self._op = story, key, vault, story.op(key)
        self._nodes: dict[str, Node] = {}
        self._edges: list[Edge] = []
        self._followed: set[str] = set()
        self._omitted = 0

    def graph(self) -> Graph:
        key, op = self._key, self._op
        self._operation(key, "effect")
        for moment in self._story.lives[key]:
            if verb := _ATTEMPTS.get(type(moment.event)):
                title = f"attempt {getattr(moment.event, 'attempt', 0)} {verb}"
                self._attach(key, "tried", "attempt", title, moment)
            elif isinstance(moment.event, e.Edited) and not moment.event.is_by_a_human:
                continue
            elif relation := _HUMANS.get(type(moment.event)):
                self._attach(key, relation, "human", moment.decision.actor, moment)
            elif isinstance(moment.event, ForecastShown):
                self._shown(moment.event)
            elif isinstance(moment.event, VERDICTS):
                self._ruling(moment, moment.event)
            elif isinstance(moment.event, e.UndoRequested):
                self._undo(moment, moment.event.undo_key)
        if op.undoes:
            self._edges.append(Edge(key, "undoes", self._operation(op.undoes), "observed"))
            self._saga(key, self._story.lives[key][0])
        self._proposal(self._story.lives[key][0])
        for moment in self._story.outcomes:
            self._outcome(moment)
        nodes, edges = tuple(self._nodes.values()), tuple(dict.fromkeys(self._edges))
        return Graph(self._story.session.name, key, nodes, edges, self._omitted)

    def _shown(self, shown: ForecastShown) -> None:
        recorded = self._story.artifacts[shown.artifact]
        assert isinstance(recorded.event, ArtifactRecorded)
        body = plain(recorded.event.body, self._vault)
        title = f"forecast {shown.artifact[:8]}"
        self._add(shown.artifact, "forecast", title, recorded, body.get("decided", body))
        self._edges.append(Edge(self._key, f"{shown.by} was shown", shown.artifact, "asserted"))

    def _undo(self, moment: Moment, key: str) -> None:
        if key in self._story.lives:
            status = self._story.op(key).status
            relation = "undone by" if status == "executed" else f"its undo is {status}:"
            self._edges.append(Edge(self._key, relation, self._operation(key), "observed"))
            if not self._saga(key, moment):
                self._attach(key, "asked for by", "proposal", moment.decision.actor, moment)

    def _saga(self, undo: str, moment: Moment) -> bool:
        """If a timer began the undo for a saga, point at the end of that saga's task."""
        session, op = self._story.session, self._story.op(undo)
        family = lineage(session, task_of(session, op.agent, op.task))
        for task in (it for it in family if it.is_saga and moment.decision.actor == DECIDER):
            ended = self._story.endings.get((task.agent, task.name))
            is_earlier = ended and ended.decision.sequence < moment.decision.sequence
            if ended and is_earlier and isinstance(it := ended.event, TaskEnded):
                self._attach(undo, "because", "ending", f"{it.by} {it.fate} task {it.task}", ended)
                return True
        return False

    def _outcome(self, moment: Moment) -> None:
        key, task = self._key, (self._op.agent, self._op.task)
        is_later = moment.decision.sequence > self._story.lives[key][0].decision.sequence
        match moment.event:
            case OutcomeAttached() as it if (it.agent, it.task) == task and is_later:
                if it.operation in (None, key):
                    self._attach(key, "turned out", "outcome", it.outcome, moment)
            case VerdictGiven() as it if (it.agent, it.task) == task and is_later:
                relation = "its task was passed by" if it.passed else "its task was failed by"
                title = it.verifier
                if it.passed and it.verifier == BUILT_IN:
                    relation, title = "its task is", "unverified"
                self._attach(key, relation, "verdict", title, moment)

    def _ruling(self, moment: Moment, verdict: e.Authorised | e.Denied | e.Held) -> None:
        """With the facts and the notes as they stood when policy was asked."""
        policy = {"policy_version": moment.decision.policy_version}
        relation, at = _RULINGS[type(verdict)], moment.decision.sequence
        rule = self._attach(self._key, relation, "rule", verdict.rule, moment, policy)
        life = [m for m in self._story.lives[self._key] if m.decision.sequence <= at]
        if made := [m for m in life if isinstance(m.event, ForecastMade)]:
            self._attach(rule, "given", "forecast", "forecast", made[-1])
        if facts := [m for m in life if isinstance(m.event, e.FactsFetched)]:
            self._attach(rule, "given", "facts", "facts", facts[-1])
        if notings := [it for it in self._story.notings if it[0].decision.sequence < at]:
            notes = self._attach(rule, "given", "notes", "session notes", notings[-1][0])
            for _, key in self._newest(notings):
                self._edges.append(Edge(notes, "noted by", self._operation(key), "observed"))

    def _proposal(self, moment: Moment) -> None:
        story, op = self._story, self._op
        proposed = moment.event
        assert isinstance(proposed, e.Proposed)
        checked = {"user_verified": op.verified_by is not None, "verified_by": op.verified_by}
        user = checked if op.on_behalf_of else None  # as policy was last told
        proposal = self._attach(self._key, "proposed by", "proposal", op.proposer, moment, user)
        if began := story.runs.get(run := (op.agent, op.task, proposed.run)):
            self._origin(proposal, moment, besides=began.decision.correlation)
            self._runs(proposal, began)
        if cited := self._cited(self._key):
            self._inputs(proposal, cited)
        # Remit knows that these came first, and not that the agent heeded them.
        earlier = [
            (receipt, key)
            for key in story.lives
            if (story.op(key).agent, story.op(key).task) == run[:2]
            and (receipt := story.last(key, e.Executed, e.Failed, e.Denied, e.Rejected))
            and receipt.decision.sequence < moment.decision.sequence
        ]
        for _, key in () if cited else self._newest(earlier):
            self._edges.append(Edge(proposal, "came after", self._operation(key), "inferred"))
        said: list[tuple[Moment, str]] = [
            (m, remark.kind)
            for m in story.remarks
            if isinstance(remark := m.event, Remarked)
            and (remark.agent, remark.task, remark.run) == run
            and m.decision.sequence < moment.decision.sequence
        ]
        for remarked, kind in self._newest(said):
            node = self._attach(proposal, "came after", "remark", kind, remarked, basis="inferred")
            self._inputs(node, getattr(remarked.event, "rests_on", ()))

    def _runs(self, source: str, began: Moment) -> None:
        """The run, then its parent's, and so on up across every hand-off."""
        story, run = self._story, began.event
        assert isinstance(run, RunStarted)
        node = self._attach(source, "in", "run", f"run {run.run} of {run.task}", began)
        own = [m for (*task, _), m in story.runs.items() if task == [run.agent, run.task]]
        if not (run.parent or self._origin(node, began)):
            self._origin(node, own[0])  # a later run goes on with what the first was started for
        handed = story.hand_offs.get((run.agent, run.task))
        if handed and isinstance(it := handed.event, HandedOff):
            node = self._attach(node, "handed off by", "hand-off", handed.decision.actor, handed)
            self._runs(node, story.runs[it.parent_agent, it.parent, it.parent_run])
        elif run.parent:
            parents = (m for (*task, _), m in story.runs.items() if task == [run.agent, run.parent])
            *_, last = (m for m in parents if m.decision.sequence < began.decision.sequence)
            self._runs(node, last)

    def _origin(self, source: str, moment: Moment, besides: str | None = None) -> bool:
        it = moment.decision
        correlation = None if it.correlation == besides else it.correlation
        if said := origin_of(it.source_ms, it.now_ms, it.causation, correlation):
            name, title = f"origin@{it.sequence}", said.get("cause", "outside Remit")
            rest: Json = {field: value for field, value in said.items() if field != "cause"}
            self._nodes[name] = Node(
                name, "origin", title, "asserted", it.now_ms, it.sequence, rest
            )
            self._edges.append(Edge(source, "came from", name, "asserted"))
        return bool(said)

    def _inputs(self, source: str, references: tuple[str, ...]) -> None:
        """Breadth first, so it is the most distant inputs that a large graph leaves out."""
        waiting = deque((source, reference) for reference in references)
        while waiting:
            source, target = waiting.popleft()
            if target not in self._followed:
                if len(self._followed) >= MAX_INPUTS:
                    self._omitted += 1
                    continue
                self._followed.add(target)
                waiting += ((target, further) for further in self._input(target))
            self._edges.append(Edge(source, "rests on", target, "asserted"))

    def _input(self, reference: str) -> tuple[str, ...]:
        """Add an artifact or an operation, and return what it rests on in turn."""
        if moment := self._story.artifacts.get(reference):
            artifact = moment.event
            assert isinstance(artifact, ArtifactRecorded)
            body = plain(artifact.body, self._vault)
            self._add(reference, artifact.kind, f"{artifact.kind} {reference[:8]}", moment, body)
            return artifact.inputs
        return self._cited(self._operation(reference))

    def _cited(self, key: str) -> tuple[str, ...]:
        moment = self._story.last(key, Cited)
        return moment.event.rests_on if moment and isinstance(moment.event, Cited) else ()

    def _operation(self, key: str, kind: Kind = "operation") -> str:
        op, receipt = self._story.op(key), self._story.last(key, e.Executed)
        payloads = {"args": op.args, "result": op.result, "reason": op.reason}
        contents = {"step": op.name, "status": op.status}
        contents |= {name: plain(value, self._vault) for name, value in payloads.items() if value}
        if receipt and isinstance(receipt.event, e.Executed):
            contents["evidence"] = receipt.event.evidence
        return self._add(key, kind, op.tool, receipt or self._story.lives[key][-1], contents)

    def _newest(self, items: list[tuple[Moment, str]]) -> list[tuple[Moment, str]]:
        self._omitted += max(0, len(items) - MAX_EARLIER)
        return items[-MAX_EARLIER:]

    def _attach(
        self,
        source: str,
        relation: str,
        kind: Kind,
        title: str,
        moment: Moment,
        more: dict[str, Json] | None = None,
        basis: Basis | None = None,
    ) -> str:
        name = f"{type(moment.event).__name__}@{moment.decision.sequence}"
        self._add(name, kind, title, moment, moment.contents(self._vault) | (more or {}))
        self._edges.append(Edge(source, relation, name, basis or moment.basis))
        return name

    def _add(self, name: str, kind: Kind, title: str, moment: Moment, contents: Json) -> str:
        at_ms, sequence = moment.decision.now_ms, moment.decision.sequence
        node = Node(name, kind, title, moment.basis, at_ms, sequence, contents)
        return self._nodes.setdefault(name, node).id
