"""Errors on a terminal: the cause, then the next step."""

import sys

import click

from remit.cli.common import printable
from remit.cli.layout import say
from remit.schemas.errors import Refusal, RefusalError, RemitError

_ADVICE: dict[str, str] = {
    Refusal.ALREADY_APPROVED: "One human fills one role. The next approval must be another's.",
    Refusal.CHANGED_SINCE_SHOWN: "Nothing was done. Look at it again with: remit show KEY",
    Refusal.EDIT_FORBIDDEN: "The call is still pending, with the arguments that it had.",
    Refusal.GRANT_EXPIRED: "Make a new key with: remit key ACTOR",
    Refusal.INVALID_RESULT: "Give --result what the tool would have returned.",
    Refusal.KEY_REVOKED: "Make a new key with: remit key ACTOR",
    Refusal.ONLY_HUMANS_APPROVE: "Set REMIT_KEY to a human's key.",
    Refusal.ONLY_HUMANS_SUPERVISE: "Set REMIT_KEY to a human's key.",
    Refusal.OWN_PROPOSAL: "It was proposed by you or for you, so another human must approve it.",
    Refusal.ROLE_NOT_GRANTED: "See who holds which roles with: remit key list",
}


def complain(error: RemitError) -> None:
    lines = f"Error: {error}".split("\n")
    if isinstance(error, RefusalError) and error.code in _ADVICE:
        lines.append(_ADVICE[error.code])
    for line in lines:
        if sys.stderr.isatty():
            say(line, err=True)
        else:  # unwrapped, so that a log can be searched for it
            click.echo(printable(line), err=True)
