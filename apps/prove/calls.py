"""Any call of one tool: the request that Cedar would be given, made of unknowns."""

from collections import Counter
from functools import cached_property
from typing import Any

from remit.apps.prove import clock
from remit.apps.prove.expressions import MOST_LONG
from remit.apps.prove.fields import Fields
from remit.apps.prove.replay import Example
from remit.apps.prove.solver import Problem, Solver
from remit.apps.prove.terms import Term, all_of, implies, literal, negated, same, within
from remit.apps.prove.values import Member, Record, Scalar, Sets, Value, as_scalar, listed, text
from remit.policy.cedar.forecasts import WORST, supposed
from remit.policy.cedar.roles import counted
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.currencies import is_code, places_of
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.manifest import Manifest
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json
from remit.schemas.past import Figures, PastSpec

_DECIMAL_PLACES = 4
_AS_TEXT = Reading({"type": "string", "format": "decimal"})
_UNREAD = Record((), lambda name: Member(text(name)))
_PLAIN: dict[str, Any] = {"spent": 0, "repeats": 0, "org": "", "user": ""}
_PLAIN |= dict.fromkeys(("untrusted", "edited", "user_verified", "approved_without_passkey"), False)


class AnyCall:
    def __init__(
        self, solver: Solver, tool: Contract, manifest: Manifest, notes: Reading, by_agent: bool
    ) -> None:
        self.tool, self.problem, self.by_agent = tool, Problem(solver), by_agent
        self.sets = Sets(self.problem)
        self._manifest, self._fields = manifest, Fields(self.problem, self.sets)
        self._types = manifest.types_of(tool)["attributes"]
        self.readings = {
            "args": tool.reading,
            "facts": Reading(tool.facts_schema),
            "session": notes,
        }
        self._counts: dict[str, Term] = {}
        self._roles: set[str] = set()
        self.approvals = self.sets.unknown("String")
        self.is_approved = self.sets.some(self.approvals)
        self.problem.wish(negated(self.is_approved), rank=0)
        self.context = Record(self._types.keys(), lambda name: Member(self._part(name)))
        self.principal = self._name("Agent::" if by_agent else "Human::")
        self._session = self._name("Session::")
        self.variables: dict[str, Value] = {
            "principal": self.principal,
            "action": text(tool.spec.name, "Action::"),
            "resource": self._session,
            "context": self.context,
        }

    def _name(self, kind: str) -> Scalar:
        self.problem.wish(same(term := self.problem.unknown("String"), literal("any")), rank=2)
        return Scalar(kind, term)

    def _part(self, name: str) -> Value:
        problem, spec = self.problem, self.tool.spec
        match name:
            case "args" | "facts" | "session":
                kind, reading = self._types[name], self.readings[name]
                return self._fields.whole(kind, reading, begins_empty=name == "session")
            case "approvals":
                return self.approvals
            case "safety" | "surface" | "tool_version":
                return text(getattr(spec, name.removeprefix("tool_")))
            case "cost":
                return Scalar("Long", self.count_of(spec.cost) if spec.cost else "0")
            case "now":
                return clock.now_in(problem)
            case "local":
                return clock.local_in(problem, self.context.scalar("now"), self._manifest.zone)
            case "forecast":
                return self._forecast()
            case "past":
                pasts = {past.name: past for past in spec.past}
                return Record(pasts.keys(), lambda it: Member(self._past(pasts[it])))
        kind = self._types[name]["type"]
        term = problem.unknown({"Long": "Int", "Boolean": "Bool"}.get(kind, kind))
        problem.wish(same(term, literal(_PLAIN[name])))
        if kind == "Long":
            problem.know(within(0, term, MOST_LONG))
        if name == "approved_without_passkey":
            problem.know(implies(term, self.is_approved))
        if name == "user_verified":
            problem.know(implies(term, negated(same(self.context.scalar("user").term, '""'))))
        return Scalar(kind, term)

    @cached_property
    def has_forecast(self) -> Term:
        self.problem.wish(made := self.problem.unknown("Bool"), rank=0)
        return made

    def _forecast(self) -> Record:
        """Any at all, since a history can be made to say anything; or none, which is the worst."""
        it = self._fields.record(self._types["forecast"], Reading({}))
        for name, worst in WORST.items():
            term = it.scalar(name).term
            self.problem.know(within(0, term, worst or 100))
            self.problem.know(implies(negated(self.has_forecast), same(term, literal(worst))))
        return it

    def _forecast_found(self) -> CallForecast | None:
        if "forecast" not in self.context.read or not self.problem.value(self.has_forecast):
            return None
        it = self.context.record("forecast")
        return supposed(*(self.problem.number(it.scalar(name).term) for name in WORST))

    def _past(self, past: PastSpec) -> Record:
        problem = self.problem
        kind = self._types["past"]["attributes"][past.name]
        it = self._fields.record(kind, Reading({}))
        count, flying = it.scalar("count").term, it.scalar("in_flight").term
        problem.know(all_of(f"(<= 0 {flying} {count})", same(it["last"].present, f"(> {count} 0)")))
        problem.wish(it.scalar("known").term, same(count, "0"), same(flying, "0"), rank=0)
        last, now = it.scalar("last"), self.context.scalar("now")
        problem.know(all_of(f"(> {last.term} 0)", negated(last.odd)))
        problem.wish(f"(<= {last.term} {now.term})", rank=0)
        if past.sum:
            total = it.scalar("sum").term
            own = as_scalar(self.field(past.sum).value).term if self.enters(past) else "0"
            problem.know(all_of(f"(>= {total} 0)", implies(same(count, "0"), same(total, "0"))))
            problem.know(same(it.scalar("sum_with_this").term, f"(+ {total} {own})"))
        return it

    def enters(self, past: PastSpec) -> bool:
        return self.tool.spec.name in past.of

    def field(self, path: str) -> Member:
        """An argument, or `facts.NAME`."""
        name = path.removeprefix("facts.")
        return self.context.record("args" if name == path else "facts")[name]

    def places_of(self, path: str) -> int:
        if as_scalar(self.field(path).value).kind == "Long":
            return 0
        code = self.tool.declared_currency(path)
        return places_of(code) if is_code(code) else _DECIMAL_PLACES

    def count_of(self, path: str) -> Term:
        """A number in its smallest unit, such as cents, and rounded up."""
        number = as_scalar(self.field(path).value, "Long", "decimal")
        if number.kind == "Long":
            return number.term
        if path not in self._counts:
            self._counts[path] = self.rounded_up(number.term, path)
        return self._counts[path]

    def rounded_up(self, term: Term, like: str) -> Term:
        """In the smallest unit of the field `like`."""
        count, exact = self.problem.unknown("Int"), f"(* {10 ** self.places_of(like)} {term})"
        self.problem.know(all_of(f"(< (- {count} 1) {exact})", f"(<= {exact} {count})"))
        return count

    def is_whole(self, path: str) -> Term:
        """Whether it has no part of its smallest unit."""
        term = as_scalar(self.field(path).value).term
        return same(self.count_of(path), f"(* {10 ** self.places_of(path)} {term})")

    def name_roles(self, texts: set[str]) -> None:
        """Whoever has "3 of manager" has "2 of manager", and "manager"."""
        if texts <= self._roles:
            return
        self._roles |= texts | {counted(it)[0] for it in texts}
        has = {it: self.approvals.has(text(it)) for it in sorted(self._roles)}
        for more in has:
            role, count = counted(more)
            fewer = (it for it in has if counted(it) <= (role, count) and counted(it)[0] == role)
            self.problem.know(implies(has[more], all_of(*map(has.__getitem__, fewer))))
        self.problem.wish(self.sets.is_subset(self.approvals, listed(*map(text, has))), rank=0)

    def example(self) -> Example:
        """The case that the solver last found."""
        read, value = self.context.read, self.problem.value
        parts = {
            name: self._fields.as_json(read[name].value if name in read else _UNREAD, reading)
            for name, reading in self.readings.items()
        }
        approvals = Counter[str]()
        for member in self.sets.members(self.approvals):
            approvals |= Counter(dict([counted(str(value(member.term)))]))
        pasts = self.context.record("past")
        figures = {name: self._figures(pasts.record(name)) for name in pasts.read}
        plain = {name: value(self.context.scalar(name).term) for name in _PLAIN if name in read}
        circumstances: Json = {name: type(_PLAIN[name])(it) for name, it in plain.items()}
        return Example(
            tool=self.tool.spec.name,
            actor=self.principal.kind.lower()[:-1] + str(value(self.principal.term)),
            session=str(value(self._session.term)),
            args=parts["args"],
            facts=parts["facts"],
            notes=parts["session"],
            past={name: it for name, it in figures.items() if it.count},
            unknown_pasts=tuple(
                name for name in figures if not value(pasts.record(name).scalar("known").term)
            ),
            approvals=tuple(sorted(approvals.elements())),
            now_ms=self.problem.number(self.context.scalar("now").term) if "now" in read else None,
            forecast=self._forecast_found(),
            **circumstances,
        )

    def _figures(self, past: Record) -> Figures:
        count, in_flight, last_ms = (
            self.problem.number(past.scalar(name).term) for name in ("count", "in_flight", "last")
        )
        total = self._fields.as_json(past["sum"].value, _AS_TEXT) if "sum" in past.names else 0
        return Figures(count=count, in_flight=in_flight, last_ms=last_ms, sum=str(total))
