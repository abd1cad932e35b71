"""Rules that read `context.forecast`. They may hold a call, and can never free one.

They are asked apart, about a call that every other rule has already let go. So no forecast can
stand in for a permit, or for an approval that another rule wants.
"""

from dataclasses import replace

from remit.policy.cedar.answers import Judgement
from remit.policy.cedar.expressions import is_about, path_of, paths_in
from remit.policy.cedar.roles import roles_in
from remit.policy.contracts.manifest import Manifest
from remit.schemas.errors import Refusal, require
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json

UNKNOWN = "forecast-unknown"
WORST = {"success": 0, "confidence": 0, "entities": 1_000_000}

_FORM = 'forbid (...) when { ... } unless { context.approvals.contains("supervisor") };'


def in_cedar(forecast: CallForecast | None) -> dict[str, int]:
    """What the history cannot say is taken to be as bad as can be."""
    if forecast is None or forecast.success is None:
        return WORST
    return {name: getattr(forecast, name) for name in WORST}


def supposed(success: int, confidence: int, entities: int) -> CallForecast:
    """One that no history made, for a dry run or a proof."""
    return CallForecast(
        algorithm="supposed",
        precedents=0,
        success=success,
        confidence=confidence,
        entities=entities,
        later_effects=(),
        score=None,
    )


def unmade(held: Judgement) -> Judgement:
    why = "No forecast could be made, so the worst is assumed. The worker's log may say why."
    return replace(held, reason=f"{held.reason} {why}".lstrip())


def reads_forecast(rule: Json) -> bool:
    return any(path[:1] == ("forecast",) for path in paths_in(rule))


def tools_forecast(rules: list[tuple[str, Json]], manifest: Manifest) -> frozenset[str]:
    """Refuse any rule that could do more with a forecast than hold. `rules` come with names."""
    holds = [(name, rule) for name, rule in rules if reads_forecast(rule)]
    for name, rule in rules if holds else ():
        why = f"{name} uses the whole context, and so could read the forecast; name each field"
        require(() not in paths_in(rule), Refusal.INVALID_POLICY, why)
    tools = set()
    for name, rule in holds:
        why = f"a forecast may only hold a call, so write {name} with no @wait, as: {_FORM}"
        require(_only_holds(rule), Refusal.INVALID_POLICY, why)
        for tool in (it for it in manifest.governed if is_about(rule, it)):
            why = (
                f"{name} reads the forecast, and {tool.spec.name} gets none, being a read, an "
                "undo or a domain tool; narrow the rule's action"
            )
            gets_none = tool.spec.safety == "read" or tool.is_undo or tool.spec.domain
            require(not gets_none, Refusal.INVALID_POLICY, why)
            tools.add(tool.spec.name)
    return frozenset(tools)


def _only_holds(rule: Json) -> bool:
    lifted = any(it["kind"] == "unless" and _is_approval(it["body"]) for it in rule["conditions"])
    return lifted and rule["effect"] == "forbid" and "wait" not in rule.get("annotations", {})


def _is_approval(node: Json) -> bool:
    match node:
        case {"contains": test} | {"containsAll": test} | {"containsAny": test}:
            is_plain = path_of(test["left"]) == ("approvals",) and not [*paths_in(test["right"])]
            return is_plain and any(roles_in(node))
    return False
