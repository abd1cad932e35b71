"""docs/protocol.md: each command and timer, its rule, and what that rule can record."""

import remit.kernel.decide  # noqa: F401  (importing it fills the tables)
from docs.tooling.markdown import WORDS, by_topic, page_of, summary, table
from docs.tooling.rules import Rule, effects_of, reachable, records_anything
from remit.kernel.drafting.draft import ANSWERS, TIMERS
from remit.schemas.model import FRAMED, Change, Intent

INTRODUCTION = """# The protocol

Everything in Remit begins with a **command**, which an agent, a human or a worker signs and sends
to one session. The decider answers it by running one **rule**, a function in `kernel/rules/`. The
rule either refuses the command, or records [events](events.md). Some events set a **timer**, and
when the timer is due the decider runs a rule again.

For example, a refund that needs approval takes four commands:

| Sender | Command | Main events | The operation is then |
|---|---|---|---|
| The agent | `Propose` | `Proposed`, `Held` | `pending` |
| A supervisor | `Approve` | `Approved`, `Authorised`, `Dispatched` | `approved` |
| A worker | `RequestLease` | `AttemptGranted` | `executing` |
| The same worker | `Report` | `Executed` | `executed` |

The tables below list all that each rule *can* record. One decision usually records only some of it.

- **(timer)** marks an event that sets a [timer](#timers).
- **Sends** marks a command that the rule sends to another session.
- **Then** names the [shared steps](#shared-steps) that can follow, in the same decision."""

TIMERS_TEXT = """## Timers

Whatever is unfinished has a time at which it is due, so nothing waits for ever. After a restart,
the decider rebuilds these times from the events. When one comes, it sends itself a `Wake`."""

STEPS_TEXT = """## Shared steps

Rules call these functions, which call one another. Each is named by its file in `kernel/rules/`."""

CHANGES_TEXT = """## Changes to the rules

These are not commands to a session. They go on the control topic, which every decider follows."""


def _name(rule: Rule) -> str:
    return f"`{rule.__module__.rpartition('.')[2]}.{rule.__name__}`"


def _event(name: str) -> str:
    return f"[{name}](events.md#{name.lower()})"


def _record(model: type) -> str:
    name = model.__name__
    if issubclass(model, Intent):
        return f"sends `{name}`"
    if model not in FRAMED:
        return "the app's own events"
    timer = "&nbsp;(timer)" if "due_ms" in model.__struct_fields__ or name in WORDS["timed"] else ""
    return _event(name) + timer


def _effects(rule: Rule) -> str:
    effects = effects_of(rule)
    records = ", ".join(map(_record, effects.records))
    steps = ", ".join(_name(step) for step in effects.steps if records_anything(step))
    return "<br>".join(filter(None, [records, steps and f"Then {steps}"])) or "No event"


def _sender(command: type) -> str:
    if said := WORDS["senders"].get(command.__name__):
        return said
    checks = (check for rule in reachable(ANSWERS[command]) for check in effects_of(rule).checks)
    senders = dict.fromkeys(WORDS["checks"].get(check, f"see `{check}`") for check in checks)
    return " or ".join(senders).capitalize() or "See its rule"


def _command(model: type) -> list[str]:
    name, rule = model.__name__, ANSWERS[model]
    stored = f" Stored as `{model.stored_as}`." if model.stored_as != name else ""
    what = f"**{name}**<br>{summary(model)}{stored}"
    return [what, _sender(model), _name(rule), WORDS["records"].get(name) or _effects(rule)]


def page() -> str:
    parts = [INTRODUCTION]
    for title, commands in by_topic(Intent).items():
        head = ["Command", "Who may send it", "Rule", "Records"]
        parts += [f"## {title}", table(head, map(_command, commands))]

    timers = sorted([summary(row), _name(rule), _effects(rule)] for row, rule in TIMERS.items())
    parts += [TIMERS_TEXT, table(["What waits", "Rule", "Records"], timers)]

    rules = reachable(*ANSWERS.values(), *TIMERS.values())
    steps = {step for rule in rules for step in effects_of(rule).steps if records_anything(step)}
    rows = sorted([_name(step), _effects(step)] for step in steps)
    parts += [STEPS_TEXT, table(["Step", "Records"], rows)]

    rows = [[when, _event(name)] for name, when in WORDS["outside_rules"].items()]
    parts += ["## Outside any rule", table(["When", "The decider records"], rows)]

    changes = (model for models in by_topic(Change).values() for model in models)
    rows = [[f"**{model.__name__}**", summary(model)] for model in changes]
    parts += [CHANGES_TEXT, table(["Record", "Meaning"], rows)]
    return page_of(parts)
