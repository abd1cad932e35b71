"""How long `remit prove` takes for a large app: python -m benchmarks.prove [TOOLS] [RULES]"""

import json
import sys
import time
from collections import Counter

from remit.apps.prove.prover import Prover
from remit.apps.prove.report import report_of
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.plan import validated
from remit.schemas.control import Applied, Limit, Promise, ToolSpec

_TEAMS = 20
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}


def _schema(**members: object) -> str:
    return json.dumps({"type": "object", "properties": members, "required": list(members)})


def _tool(number: int) -> ToolSpec:
    """Each is an external write with an amount, which is the most work to prove."""
    daily = Limit(f"daily-{number}", 100_000 + number, "cents", "day")
    return ToolSpec(
        name=f"tool_{number}",
        version=str(number),
        safety="external",
        surface="external",
        groups=(f"team_{number % _TEAMS}",),
        args_schema=_schema(account=_TEXT, cents=_INTEGER, region=_TEXT, **{f"a{number}": _TEXT}),
        facts_schema=_schema(owed=_INTEGER, tags={"type": "array", "items": _TEXT}),
        cost="cents",
        limits=(daily,) if number % 2 else (),
    )


def _rules(count: int, tools: int) -> list[str]:
    def rule(head: str, action: str, condition: str) -> str:
        return f'{head} (principal, action in Action::"{action}", resource) when {{ {condition} }};'

    rules = [
        rule("permit", "writes", 'context.approvals.contains("supervisor")'),
        rule("forbid", "writes", "context.untrusted"),
        rule("forbid", "writes", "context.args.cents > context.facts.owed"),
        rule("@wait forbid", "writes", "context.local.hour < 9 || context.local.hour >= 17"),
    ]
    for team in range(_TEAMS):
        small = f"context.args.cents <= {1000 + 100 * team}"
        rules.append(rule("@unattended permit", f"team_{team}", small))
        rules.append(rule("forbid", f"team_{team}", f'context.facts.tags.contains("held-{team}")'))
    for number in range(count - len(rules)):
        larger = f'context.args.region == "r{number}" && context.args.cents <= {4000 + number}'
        rules.append(rule("@unattended permit", f"tool_{number * 3 % tools}", larger))
    return rules


def main(tools: int = 500, rules: int = 200) -> None:
    applied = Applied(
        app="large",
        policy="\n".join(_rules(rules, tools)),
        tools=tuple(map(_tool, range(tools))),
        promises=(
            Promise("large", ("writes",), "context.args.cents > 5000", ("supervisor",)),
            Promise("untrusted", ("external_writes",), "context.untrusted"),
        ),
    )
    began_s, began_cpu_s = time.perf_counter(), time.process_time()
    report = report_of(Prover(applied, Manifest.of(applied), validated(applied)))
    took_s, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
    days = Counter(amount.day.finding for it in report.exposure for amount in it.amounts)
    print(f"{tools} tools and {rules} rules: {took_s:.1f} s, and {cpu_s:.1f} s of CPU")
    print(f"promises: {[it.finding for it in report.promises]}; mistakes: {len(report.mistakes)}")
    print(f"in a day: {dict(days)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
