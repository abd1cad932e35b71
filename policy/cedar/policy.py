"""One version of a Cedar policy, and its answer to a proposed call: go, hold or deny."""

import json
import re
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import cedarpy
import msgspec

from remit.policy.cedar import dates, forecasts
from remit.policy.cedar.answers import DEFAULT_DENY, EVALUATION_ERROR, Answer, Judgement, Rule
from remit.policy.cedar.corrections import JSON_TEXT, Correction, Corrector
from remit.policy.cedar.decimals import fitted
from remit.policy.cedar.engine import Engine
from remit.policy.cedar.expressions import decimals_in, is_about, paths_in
from remit.policy.cedar.hidden_fields import Unseen
from remit.policy.cedar.lines import STRING_OR_COMMENT, rules_in, syntax_error
from remit.policy.cedar.roles import Roles
from remit.policy.cedar.waits import Waits, longest_wait_ms, reads_clock, waits_among
from remit.policy.contracts.cedar_types import Path
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.manifest import Manifest
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json, digest

__all__ = ["EVALUATION_ERROR", "SUPERVISOR", "Judgement", "Policy", "Question", "normalised"]

SUPERVISOR = "supervisor"

MAX_BYTES = 256 * 1024
MAX_NESTING = 64
MAX_OPERATORS = 200

_TYPED = ("args", "facts", "session")
_OPAQUE_HINT = "Cedar has no type for that field: give it a plainer one, or test its `.json` text"
_ZONE_HINT = " (a time needs its zone, as in 2027-01-15T09:00:00-05:00)"
_ANY: Json = {part: {"op": "All"} for part in ("principal", "action", "resource")}
_PERMIT_ALL = {"all": _ANY | {"effect": "permit", "conditions": []}}

_OPERATOR = re.compile(r"&&|\|\||[+*]|[\w)\]]\s*-|\b(?:if|when|unless)\b")

_Fields = dict[str, "_Fields"] | None  # those of a record that rules read, or None for all


class Question(NamedTuple):
    """`context` is already in Cedar's terms, and lacks only `approvals`.

    `values` holds the JSON from which its `args`, `facts` and `session` were made.
    """

    actor: str
    tool: Contract
    session: str
    context: dict[str, Json]
    approvals: tuple[str, ...] = ()
    values: Json = None
    now_ms: int = 0
    forecast: CallForecast | None = None


def normalised(source: str) -> str:
    """The text without what editors add to it, so that its hash names only its content."""
    return source.removeprefix("\ufeff").replace("\r\n", "\n").strip() + "\n"


class Policy:
    def __init__(self, source: str, manifest: Manifest, *, is_inherited: bool = False) -> None:
        """Parse and validate, or refuse with `invalid_policy`.

        One that `is_inherited` was applied before the switch. It is held to the types that its
        author was given, and `corrections` lists the rules that now have to be read otherwise.
        """
        self.is_inherited = is_inherited
        self.source = normalised(source)
        self.version = digest("remit.policy", self.source)[:8].hex()
        self._written = source.removeprefix("\ufeff")  # whose lines its author sees
        statements = _parse(self.source, self._written)
        waits = {} if is_inherited else waits_among(statements)
        others = {number: body for number, body in statements.items() if number not in waits}
        self._rules = {n: _rule(n, body, n in waits) for n, body in statements.items()}
        self.has_waits, self._waits = bool(waits), Waits(waits, manifest.zone)
        self._unless_waiting = _compiled(waits | _PERMIT_ALL)
        self._roles = Roles(others)
        holds = {n: others.pop(n) for n in [*others] if forecasts.reads_forecast(others[n])}
        self._unless_foretold = _compiled(holds | _PERMIT_ALL) if holds else None
        self.roles = self._roles.names
        self.paths = frozenset(paths_in(statements))
        self._reads = {path[:2] for path in self.paths}
        self._unseen = Unseen([(self._rules[n].name, s) for n, s in statements.items()], manifest)
        self._set = _compiled(others) if waits or holds else cedarpy.PolicySet.from_str(self.source)
        self._engine = Engine(statements, manifest)
        self._decimals = frozenset(decimals_in(statements))
        self.corrections: list[Correction] = []
        self._corrected: dict[str, cedarpy.PolicySet] = {}  # by tool
        self._validate(statements, manifest)
        named = [(self._rules[number].name, body) for number, body in statements.items()]
        self.tools_forecast = forecasts.tools_forecast(named, manifest)
        for number, body in statements.items():
            dates.require_real_weekdays(self._rules[number].name, body)
        for tool in manifest.governed:
            self._correct(statements, tool, manifest)
        self._fields_read = _fields_in(self._reads)

    def _validate(self, statements: dict[str, Json], manifest: Manifest) -> None:
        if not self.is_inherited:
            complaints = self._complaints(self._errors(statements, manifest))
        elif cedarpy.validate_policies(self.source, manifest.first_cedar_schema()).errors:
            complaints = self._complaints(self._errors(statements, manifest))
            why = "the policy needs the newer types; once every role is new, run: remit upgrade"
            require(complaints, Refusal.NOT_UPGRADED, why)
        else:
            return
        require(not complaints, Refusal.INVALID_POLICY, complaints)

    def _errors(
        self, statements: dict[str, Json], manifest: Manifest
    ) -> list[cedarpy.ValidationError]:
        """A rule that fits each tool that it is about need not also fit the empty groups."""
        if not (errors := cedarpy.validate_policies(self.source, manifest.cedar_schema()).errors):
            return []
        tools = manifest.governed
        used = {n for n, rule in statements.items() if any(is_about(rule, it) for it in tools)}
        real = cedarpy.validate_policies(self.source, manifest.cedar_schema_of_tools()).errors
        faulty = used & {it.policy_id for it in errors}
        unused = [it for it in errors if it.policy_id not in used]
        return unused + [it for it in real if it.policy_id in faulty]

    def _complaints(self, errors: list[cedarpy.ValidationError]) -> str:
        lines = self._lines() if errors else {}
        found = sorted({(lines.get(it.policy_id, 0), self._describe(it)) for it in errors})[:5]
        return "; ".join(f"line {line}: {text}" if line else text for line, text in found)

    def _lines(self) -> dict[str, int]:
        """Where each rule begins, by Cedar's name for it."""
        return {f"policy{n}": rule.line for n, rule in enumerate(rules_in(self._written))}

    def require_distinct_ids(self) -> None:
        """For a draft. One in the log may repeat an id, and must go on being read."""
        firsts: dict[str, int] = {}
        for number, line in self._lines().items():
            name = self._rules[number].name
            why = f"line {line}: the rule at line {firsts.get(name)} is called `{name}` too"
            require(name not in firsts, Refusal.INVALID_POLICY, f"{why}; give each its own @id")
            firsts[name] = line

    def _correct(self, statements: dict[str, Json], tool: Contract, manifest: Manifest) -> None:
        first, now = manifest.first_types_of(tool, JSON_TEXT), manifest.types_of(tool)
        now = dates.with_string_dates(now) if self.is_inherited else now
        if all(first["attributes"][part] == now["attributes"][part] for part in _TYPED):
            return
        corrected = {}
        for number, rule in statements.items():
            name, corrector = self._rules[number].name, Corrector(first, now)
            conditions = corrector.corrected(rule["conditions"]) if is_about(rule, tool) else None
            if self.is_inherited and corrector.retyped:
                corrected[number] = rule | {"conditions": conditions}
                self.corrections += corrector.corrections(name, tool.spec.name)
            why = f"{name} looks for quotes around a String, which has none; take them out"
            require(self.is_inherited or not corrector.has_unquoted, Refusal.INVALID_POLICY, why)
        if corrected:
            self._corrected[tool.spec.name] = _compiled(statements | corrected)
            self._decimals |= set(decimals_in(corrected))
            self._reads |= {path[:2] for path in paths_in(corrected)}

    def judge(self, question: Question) -> Judgement:
        if denial := self._unseen.denial(question.tool, question.values):
            return denial
        with_dates = dates.as_strings if self.is_inherited else dates.as_datetimes
        is_forecast = question.tool.spec.name in self.tools_forecast
        forecast = forecasts.in_cedar(question.forecast if is_forecast else None)
        context = with_dates(_as_read(question.context | {"forecast": forecast}, self._fields_read))
        question = question._replace(context=fitted(context, self._decimals))
        judgement = self._apart_from_waits(question)
        if is_forecast and judgement.effect == "go":
            judgement = self._under_its_forecast(question, judgement)
        if judgement.effect != "go" or not self.has_waits:
            return judgement  # so humans are asked at once, whatever the hour

        def ask(clock: dict[str, Json]) -> Answer:
            then = question._replace(context=question.context | clock)
            return self._ask(then, question.approvals, self._unless_waiting)

        return self._waits.judged(judgement, ask, question.now_ms)

    def _apart_from_waits(self, question: Question) -> Judgement:
        answer = self._ask(question, question.approvals)
        if not answer.allowed:
            ask = partial(self._ask, question)
            return self._roles.hold_or_deny(ask, question.approvals, answer)
        rules, work = answer.rules, self._roles.work(answer)
        by_agent = question.actor.startswith("agent:")
        if question.approvals or not question.tool.needs_a_human(by_agent=by_agent):
            return Judgement("go", rules[0].name, work=work)
        for rule in rules:
            if rule.unattended:
                return Judgement("go", rule.name, work=work)
        why = "No human asked for this undo" if question.tool.is_undo else "It cannot be undone"
        reason = f"{why}, and the rule that permits it is not marked @unattended."
        return Judgement("hold", rules[0].name, reason, (SUPERVISOR,), work)

    def _under_its_forecast(self, question: Question, go: Judgement) -> Judgement:
        ask = partial(self._ask, question, policies=self._unless_foretold)
        if not (answer := ask(question.approvals)).allowed:
            held = self._roles.hold_or_deny(ask, question.approvals, answer)
            return held if question.forecast else forecasts.unmade(held)
        if question.forecast or question.approvals:
            return go
        return forecasts.unmade(Judgement("hold", forecasts.UNKNOWN, "", (SUPERVISOR,), go.work))

    def _ask(
        self,
        question: Question,
        approvals: tuple[str, ...],
        policies: cedarpy.PolicySet | None = None,
    ) -> Answer:
        given = msgspec.json.encode(
            question.context | {"approvals": self._roles.as_cedar_sees(approvals)}
        ).decode()
        tool = question.tool.spec.name
        if policies is None:
            policies = self._corrected.get(tool, self._set)
        answer = self._engine.answer(policies, question.actor, tool, question.session, given)
        if answer.errors:  # Cedar skips a failing forbid, and would allow
            why = self._named(min(answer.errors))
            why += _ZONE_HINT if "datetime" in why and "record" in why else ""
            return Answer(False, [Rule(EVALUATION_ERROR, why)], given)
        rules = [self._rules[number] for number in answer.reasons if number in self._rules]
        return Answer(answer.allowed, rules or [Rule(DEFAULT_DENY, "No rule permits it.")], given)

    def _describe(self, error: cedarpy.ValidationError) -> str:
        text = self._named(error.error or str(error))
        if (rule := self._rules.get(error.policy_id)) and f"`{rule.name}`" not in text:
            text = f"for policy `{rule.name}`, {text}"
        return f"{text} ({_OPAQUE_HINT})" if "{json: String" in text else text

    def _named(self, text: str) -> str:
        for number, rule in self._rules.items():
            text = text.replace(f"`{number}`", f"`{rule.name}`")
        return text


def _fields_in(paths: set[Path]) -> _Fields:
    if () in paths:
        return None
    names = {path[0] for path in paths}
    return {name: _fields_in({path[1:] for path in paths if path[0] == name}) for name in names}


def _as_read(value: Json, fields: _Fields) -> Json:
    """Without the fields that no rule names. Loading them is most of what Cedar takes."""
    if fields is None or not isinstance(value, dict):
        return value
    return {name: _as_read(each, fields[name]) for name, each in value.items() if name in fields}


def _parse(source: str, written: str) -> dict[str, Json]:
    require(len(source.encode()) <= MAX_BYTES, Refusal.INVALID_POLICY, f"over {MAX_BYTES} bytes")
    for rule in STRING_OR_COMMENT.sub(" ", source).split(";"):
        _require_shallow(rule)
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(source))
    except (ValueError, RecursionError) as error:
        raise RefusalError(Refusal.INVALID_POLICY, syntax_error(written) or str(error)) from None
    require(not parsed["templates"], Refusal.INVALID_POLICY, "templates are not supported")
    return dict(parsed["staticPolicies"])


def _require_shallow(rule: str) -> None:
    """Cedar's parser recurses on brackets and chains, and would take the process down."""
    depths = accumulate((each in "([{") - (each in ")]}") for each in rule)
    require(
        max(depths, default=0) <= MAX_NESTING,
        Refusal.INVALID_POLICY,
        f"a rule is nested over {MAX_NESTING} deep",
    )
    require(
        len(_OPERATOR.findall(rule)) <= MAX_OPERATORS
        and rule.count(".") + rule.count("[") <= 5 * MAX_OPERATORS,
        Refusal.INVALID_POLICY,
        f"a rule has over {MAX_OPERATORS} operators; split it, or test membership of a set",
    )


def _compiled(statements: dict[str, Json]) -> cedarpy.PolicySet:
    whole = {"templates": {}, "staticPolicies": statements, "templateLinks": []}
    return cedarpy.PolicySet.from_json_str(json.dumps(whole))


def _rule(number: str, body: Json, waits: bool) -> Rule:
    notes = body.get("annotations", {})
    rule = Rule(notes.get("id") or number, notes.get("reason") or "", "unattended" in notes)
    if not waits:
        return rule
    longest_ms = longest_wait_ms(rule.name, body)
    return rule._replace(longest_wait_ms=longest_ms, reads_clock=reads_clock(body))
