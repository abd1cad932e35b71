from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Any, TypeVar

import click
import msgspec

from remit.apps.app import read_policy
from remit.apps.prove.exposure import Exposure
from remit.cli.common import json_option, print_json, printable, prove_option
from remit.cli.layout import say, table
from remit.cli.learning import FILE, count, current_trust, sign_off
from remit.cli.prove import print_exposure
from remit.cli.whatif import print_whatif
from remit.insight.history.listing import AgentPeriod, Cohort
from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.insight.suggest.adopting import with_rule, without_rule
from remit.insight.suggest.advice import Advice
from remit.insight.suggest.exposure import exposure_of_suggestions
from remit.insight.suggest.restrictions import Restriction
from remit.insight.suggest.suggestions import ALGORITHM, Suggestion
from remit.insight.trust import Trust
from remit.policy.cedar.policy import Policy
from remit.schemas.errors import RemitError, explain_os_error

_WEEKS_SHOWN = 8

_Verb = TypeVar("_Verb", bound=Callable[..., None])


@dataclass(frozen=True, slots=True)
class _Terms:
    """What to mine. `adopt` must be given the same, to find the same rule."""

    min_approvals: int
    any_value: tuple[str, ...]
    since: str | None

    def advice(self, trust: Trust) -> Advice:
        since_ms = Cohort.parse(f"since={self.since}").since_ms if self.since else None
        return trust.suggest(
            min_approvals=self.min_approvals, any_value=self.any_value, since_ms=since_ms or 0
        )

    def __str__(self) -> str:
        given = [("--any", name) for name in self.any_value]
        given += [("--since", self.since)] if self.since else []
        given += [("--min-approvals", str(self.min_approvals))] * (self.min_approvals != 10)
        return "".join(f" {option} {quote(value)}" for option, value in given)


def _terms_options(verb: _Verb) -> _Verb:
    least = click.option(
        "--min-approvals",
        type=click.IntRange(1),
        default=10,
        show_default=True,
        help="The fewest approvals, or objections, that earn a rule.",
    )
    any_value = click.option(
        "--any",
        "any_value",
        metavar="FIELD",
        multiple=True,
        help="Accept any value in this field, such as args.memo. Repeatable.",
    )
    since = click.option(
        "--since", metavar="TIME", help="Set aside all earlier calls, objections too. In UTC."
    )
    return least(any_value(since(verb)))


@click.group("suggest", invoke_without_command=True)
@_terms_options
@prove_option
@json_option
@click.pass_context
def command(context: click.Context, /, proves: bool, as_json: bool, **given: Any) -> None:
    """Propose rules from approvals, rejections and edits, and rules to take back.

    It also shows each agent's share of unattended work, by week. It changes nothing.
    """
    if context.invoked_subcommand:
        return
    trust, terms = current_trust(), _Terms(**given)
    advice, agent_periods = terms.advice(trust), trust.agent_periods()
    control, exposure = trust.control(), {}
    if proves or (control.applied and control.applied.promises):
        exposure = exposure_of_suggestions(control, advice.suggestions)
    if as_json:
        shares = [
            msgspec.to_builtins(it) | {"unattended_share": it.unattended_share}
            for it in agent_periods
        ]
        proved = {"exposure": exposure} if exposure else {}
        print_json(msgspec.to_builtins(advice) | {"standings": shares} | proved)
        return
    _print_advice(advice, terms, exposure)
    _print_agent_periods([it for it in agent_periods if it.writes])
    sign_off(ALGORITHM, EVIDENCE_NOT_CAUSE)


@command.command()
@click.argument("rule")
@click.argument("policy", type=FILE)
@_terms_options
@json_option
def adopt(rule: str, policy: Path, as_json: bool, **given: Any) -> None:
    """Add the suggested RULE to the file POLICY."""
    trust = current_trust()
    offered = _Terms(**given).advice(trust).to_adopt
    if rule not in offered:
        raise RemitError(
            f"{rule} is not suggested, or no longer is: new answers change a rule and its id. "
            f"Suggested now: {', '.join(offered) or 'none'}."
        )
    _edit(trust, policy, lambda text: with_rule(text, offered[rule]), f"Added {rule} to", as_json)


@command.command()
@click.argument("rule")
@click.argument("policy", type=FILE)
@json_option
def withdraw(rule: str, policy: Path, as_json: bool) -> None:
    """Take the permit RULE out of the file POLICY."""
    trust = current_trust()
    _edit(trust, policy, lambda text: without_rule(text, rule), f"Took {rule} out of", as_json)


def _edit(trust: Trust, file: Path, edit: Callable[[str], str], done: str, as_json: bool) -> None:
    before, control = read_policy(file), trust.control()
    own = Policy(before, control.manifest).source.strip()
    after = edit(before)
    # The file is only a part of the policy in force, if the app has packs.
    in_force = control.policy.source
    report = trust.whatif(in_force.replace(own, after, 1) if own and own in in_force else after)
    with explain_os_error(f"Cannot write {file}"):
        ends = "\r\n" if b"\r\n" in file.read_bytes() else "\n"
        file.write_text(after, encoding="utf-8", newline=ends)
    if as_json:
        print_json({"file": str(file), "whatif": report})
        return
    print_whatif(report)
    click.echo()
    say(f"{done} {file}. That is not in force until an admin runs one of:")
    click.echo(
        printable(f"  remit apply APP\n  remit rollout stage {quote(str(file))}", lines=True)
    )


def _print_advice(advice: Advice, terms: _Terms, exposure: dict[str, Exposure]) -> None:
    for it in advice.withdrawals:
        say(f"Take back {it.rule}: {it.reason}. See runs {_some(it.runs)}.")
        click.echo(printable(f"  remit suggest withdraw {quote(it.rule)} POLICY") + "\n")
    earned = count(len(advice.to_adopt), "rule") if advice.to_adopt else "no rule"
    say(f"Humans have answered {count(advice.answered, 'call')}, which earns {earned}.")
    if not (advice.to_adopt or advice.obstacles):
        least = terms.min_approvals
        say(f"A rule takes {least} like approvals, with no rejection, edit or incident among them.")
    for rule in advice.suggestions:
        click.echo()
        _print_suggestion(rule, str(terms), exposure.get(rule.id))
    for restriction in advice.restrictions:
        click.echo()
        _print_restriction(restriction, str(terms))
    for obstacle in advice.obstacles:
        click.echo()
        say(f"{obstacle.rule} earns nothing from {obstacle.approvals:,}. {obstacle.reason}")


def _print_suggestion(it: Suggestion, options: str, exposure: Exposure | None) -> None:
    test = it.backtest
    whom = {"everyone": "anyone", "organisation": f"organisation {it.org}"}
    acting = f"agent {it.agent}, acting for {whom.get(it.level, f'user {it.user}')}"
    say(f"For {acting}, freeing calls that {it.held_by} holds:")
    for line in it.cedar.split("\n"):  # unwrapped, so that it can be copied
        click.echo(f"    {printable(line)}")
    say(
        f"It spares {test.let_through:,} of {test.supervised:,} past approvals asked for, and "
        f"humans objected to {test.objectionable or 'none'} of those. With 95% confidence, its "
        f"error is at most {test.error_bound:.1%}. See runs {_some(test.runs)}.",
        lead="  ",
    )
    if it.unbounded:
        say(
            f"It does not bound {', '.join(it.unbounded)}: any value there goes through.", lead="  "
        )
    if exposure:
        print_exposure(exposure)
    click.echo(printable(f"  remit suggest adopt {it.id} POLICY{options}"))


def _print_restriction(it: Restriction, options: str) -> None:
    say(f"For agent {it.agent}, denying calls that humans never let through as proposed:")
    for line in it.cedar.split("\n"):
        click.echo(f"    {printable(line)}")
    say(
        f"Humans rejected {it.rejected:,} such calls and edited {it.edited:,}. It denies none of "
        f"the {it.accepted:,} that went ahead. See runs {_some(it.runs)}.",
        lead="  ",
    )
    click.echo(printable(f"  remit suggest adopt {quote(it.id)} POLICY{options}"))


def _some(runs: tuple[str, ...]) -> str:
    return ", ".join(run[:8] for run in runs[:3])


def _print_agent_periods(agent_periods: list[AgentPeriod]) -> None:
    weeks = sorted({it.period_start_ms for it in agent_periods})[-_WEEKS_SHOWN:]
    rows = [
        (
            it.agent,
            f"{datetime.fromtimestamp(it.period_start_ms / 1000, UTC):%Y-%m-%d}",
            f"{it.unattended_share:.0%} of {count(it.writes, 'write')}",
        )
        for it in agent_periods
        if it.period_start_ms in weeks
    ]
    if rows:
        click.echo()
        table([("agent", "week of", "unattended"), *rows])
