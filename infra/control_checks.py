"""What the doctor finds in the rules in force."""

from collections.abc import Iterator

from remit.kernel.partition.ports import wall_clock
from remit.policy.cedar import unverified_user as unverified
from remit.policy.control.state import Control
from remit.schemas.formats import FORMAT
from remit.streams import log
from remit.streams.checks.findings import Finding
from remit.streams.settings import Settings


def check_control(settings: Settings) -> Iterator[Finding]:
    control, keyring = Control(), settings.keyring() if settings.root_secret else None
    for record in log.everything(settings, "control"):
        control = control.after(record, keyring)
    if control.changed_at >= 0:
        yield _format(control)
    if keyring and keyring.number > 1:
        yield _rotation(control, keyring.number)
    yield from corrected_rules(control)
    warnings = (each for policy in control.policies for each in unverified.warnings(policy))
    for warning in dict.fromkeys(warnings):
        yield Finding("policy", "warn", warning)


def corrected_rules(control: Control) -> Iterator[Finding]:
    rewrite = "Rewrite" if control.has_switched else "After remit upgrade, rewrite"
    mend = f"{rewrite} the rule for that type and apply it. See docs/policy.md."
    for it in dict.fromkeys(each for policy in control.policies for each in policy.corrections):
        yield Finding("policy", "fail" if it.fails else "warn", str(it), mend)


def _rotation(control: Control, newest: int) -> Finding:
    number, left_h = control.secret.number, (control.secret.window_ends_ms - wall_clock()) / 3.6e6
    if number < newest:
        what, mend = f"Root secret {newest} is not yet in force.", "Once every decider has it:"
        return Finding("rotation", "warn", what, mend, "remit secret rotate --window DURATION")
    if left_h > 0:
        what = f"Keys of root secret {number - 1} stop working in {left_h:,.1f} hours."
        return Finding("rotation", "warn", what, "Renew each before then:", "remit secret status")
    return Finding("rotation", "ok", f"Root secret {number} is in force, and the rest are retired.")


def _format(control: Control) -> Finding:
    if control.format == FORMAT:
        return Finding("format", "ok", f"The namespace has switched to format {FORMAT}.")
    what = f"The namespace is in format {control.format}, so the newer safety checks are off."
    return Finding("format", "warn", what, "Once every role runs this release:", "remit upgrade")
