"""One operation or one stopped task, as a human must see it to answer."""

from collections.abc import Iterator

import msgspec

from remit.cli import finding
from remit.cli.common import print_json
from remit.cli.layout import moment, pairs, say, table
from remit.cli.timeline import SHORT_KEY
from remit.policy.contracts.units import money_text, unit_of
from remit.projections.queries.views import OperationRecord, Views
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json
from remit.text.display import capacity_of, still_needed

_ANSWER_WAIT_S = 5


def print_card(op: Json, *, with_next_step: bool = True, history: Json = None) -> None:
    """From `Views.plain`. Nothing is cut short, since an approval binds all of it."""
    is_pending, key = op["status"] == "pending", op["key"]
    say(f"{op['tool']} is {status_of(op)}", lead=f"{key[:SHORT_KEY]}  ")
    human = f" for {op['on_behalf_of']}" if op["on_behalf_of"] else ""
    rows = {
        "session": op["session"],
        "task": op["task"] if op["task"] != op["session"] else "",
        "step": op["name"],
        "proposed": f"{moment(op['proposed_ms'])} by {op['proposer']}{human}",
        "user": op["on_behalf_of"] and _verification(op["verified_by"]),
        "args": pairs(op["args"]),
        "money": ", ".join(_money(op)),
        "edited": op["edited_by"] and f"by {op['edited_by']} from {pairs(op['proposed_args'])}",
        "refused": op["edit_refusal"] and f"an edit, which was taken back: {op['edit_refusal']}",
        "facts": op["facts"] and pairs(op["facts"]),
        "rule": op["rule"],
        "reason": op["reason"] and str(op["reason"]),
        "approved": "; ".join(f"by {it['by']} as {capacity_of(it)}" for it in op["approvals"]),
        "needs": is_pending and still_needed(op),
        "expires": is_pending and moment(op["expires_ms"]),
        "binding": is_pending and op["binding"],
        "result": op["status"] in ("accepted", "executed", "bounced") and pairs(op["result"]),
        "due": op["status"] == "accepted" and f"to be confirmed by {moment(op['expires_ms'])}",
        "settled": op["settled_through"] and f"by a {op['settled_through']}",
        "undoes": op["undoes"] and op["undoes"][:SHORT_KEY],
        "undo": op["undo"] and op["undo"][:SHORT_KEY],
        **_history(history or {}),
    }
    _print_rows(rows, next_steps(op) if with_next_step else [])


def _print_rows(rows: dict[str, Json], steps: list[str]) -> None:
    """Each step has a line to itself, so that whichever is pasted does only what it says."""
    told = [(name, text) for name, text in rows.items() if text]
    table([*told, *(("or" if n else "next", step) for n, step in enumerate(steps))], indent=2)


def _money(op: Json) -> Iterator[str]:
    for path, currency in op["currencies"].items():
        name = path.removeprefix("facts.")
        fields = op["args" if name == path else "facts"]
        if isinstance(fields, dict) and (amount := money_text(fields.get(name), currency)):
            yield f"{path} is {amount}"


def _spent(stop: Json) -> Json:
    spent, currency = stop["spent"], stop["currency"]
    return spent | {"money": unit_of("", currency).show(spent["money"])} if currency else spent


def _verification(key_id: str | None) -> str:
    return f"verified by the key {key_id}" if key_id else "UNVERIFIED: only the agent's word"


def _history(found: Json) -> dict[str, str]:
    rows = {"history": _precedents(found["precedents"])} if found.get("precedents") else {}
    if not found.get("forecast"):
        return rows
    from remit.insight.precedents.forecasts import in_words  # it loads numpy

    return rows | in_words(msgspec.convert(found["forecast"], CallForecast))


def _precedents(found: Json) -> str:
    nearest = (
        f" Nearest: {call['key'][:SHORT_KEY]}, {call['verdict']} with "
        f"{pairs(call['args'], 40)}. This is evidence, not cause."
        for call in found["calls"][:1]
    )
    return f"{found['summary']}{''.join(nearest)}"


def print_stop(session: str, stop: Json) -> None:
    key = stop["stop"][:SHORT_KEY]
    say(f"task {stop['task']} is stopped", lead=f"{key}  ")
    rows = {
        "session": session,
        "agent": stop["agent"],
        "reason": stop["reason"],
        "step": stop["step"],
        "detail": stop["detail"] and pairs(stop["detail"]),
        "spent": pairs(_spent(stop)),
    }
    _print_rows(rows, [f"remit resolve {key} --{it}" for it in ("extend", "take-over", "cancel")])


def status_of(op: Json) -> str:
    if op["escalated"] == "overdue":
        return "accepted, and overdue"
    return f"{op['status']}, and halted" if op["halted"] else str(op["status"])


def next_steps(op: Json) -> list[str]:
    key = op["key"][:SHORT_KEY]
    if op["status"] == "pending":
        return [f"remit approve {key}", f"remit reject {key} --reason TEXT"]
    if op["status"] == "ambiguous":
        return [f"remit resolve {key} --happened", f"remit resolve {key} --did-not-happen"]
    if op["escalated"] == "overdue":
        return [f"remit resolve {key} --confirmed", f"remit resolve {key} --bounced --note TEXT"]
    if op["escalated"] == "undo_failed":
        return [f"remit undo {op['undoes'][:SHORT_KEY]}", f"remit resolve {key} --dismiss"]
    if op["escalated"] == "no_undo":
        return [f"remit resolve {key} --dismiss"]
    if op["escalated"] == "no_worker":
        return [f"start a worker that has version {op['tool_version']} of the tool"]
    return ["remit resume"] if op["halted"] else []


def print_status(op: Json, headline: str = "") -> None:
    """In a line, with why and what to do if it has not simply happened."""
    what = f"{op['tool']} ({op['session']}) is {status_of(op)}"
    rule = f" by rule {op['rule']}" if op["status"] == "denied" else ""
    needs = f", and needs {still_needed(op)}" if op["status"] == "pending" else ""
    reason = f": {op['reason']}" if op["reason"] else "."
    say(f"{headline} {what}{rule}{needs}{reason}".strip(), lead=f"{op['key'][:SHORT_KEY]}  ")
    for number, step in enumerate(next_steps(op)):
        say(step, lead=" " * SHORT_KEY + ("    or: " if number else "  next: "))


async def report_answer(views: Views, op: OperationRecord, headline: str, as_json: bool) -> None:
    """Say what became of an operation that a human has just answered."""
    plain = await views.plain(await finding.at_rest(views, op.key, _ANSWER_WAIT_S))
    if plain["status"] == "pending" and plain["edit_refusal"]:
        raise RefusalError(Refusal.EDIT_FORBIDDEN, str(plain["edit_refusal"]))
    if as_json:
        print_json(plain)
    else:
        print_status(plain, headline)
