"""An agent's standing duties. Each is one row with a timer, so an idle agent costs nothing."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from croniter import croniter

from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules.shared.access import require_operator
from remit.kernel.rules.tasks import handlers
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.task_rows import Assignment
from remit.policy.contracts.times import moment_at, zone_named
from remit.schemas import assignments as m
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.keys import ACTOR
from remit.schemas.partitions import RESERVED
from remit.schemas.tasks import SessionOpened

MAX_NAME_CHARS = 200  # a task's name adds the time to it
_RANDOM_FIELD = re.compile(r"\br\b", re.IGNORECASE)


@answers(m.Assign)
def assign(draft: Draft, command: m.Assign) -> None:
    require_operator(draft)
    agent, session = command.agent, draft.session
    require(not session.name.startswith(RESERVED), Refusal.RESERVED_SESSION)
    require(re.fullmatch(ACTOR, f"agent:{agent}"), Refusal.MALFORMED_COMMAND, "no agent's name")
    require(
        len(command.name) <= MAX_NAME_CHARS,
        Refusal.MALFORMED_COMMAND,
        f"an assignment's name may take {MAX_NAME_CHARS} characters",
    )
    handlers.require_handler(draft, agent)
    due_ms = max(command.start_ms or 0, draft.now_ms)
    assert draft.control.applied  # it has the handler
    time_zone = command.time_zone or draft.control.applied.time_zone
    if command.schedule:
        due_ms = next_ms(command.schedule, time_zone, due_ms - 1)
    else:
        why = "a time zone is for a schedule; give one too"
        require(not command.time_zone, Refusal.INVALID_SCHEDULE, why)
    if not session.head.owner:
        draft.emit(SessionOpened(agent, command.key_id))
    draft.emit(
        m.Assigned(
            agent=agent,
            name=command.name,
            by=draft.by.actor,
            schedule=command.schedule,
            input=command.input,
            budget=command.budget,
            due_ms=due_ms,
            time_zone=time_zone,
        )
    )


@answers(m.Unassign)
def unassign(draft: Draft, command: m.Unassign) -> None:
    require_operator(draft)
    require(
        draft.session.find(Assignment, row_key(command.agent, command.name)),
        Refusal.UNKNOWN_ASSIGNMENT,
        f"{command.agent} has no assignment {command.name} here that is still to come",
    )
    draft.emit(m.Unassigned(command.agent, command.name, draft.by.actor))


@wakes(Assignment)
def _come_due(draft: Draft, duty: Assignment) -> None:
    """Times that were missed while no decider ran make one task, not one each."""
    terms, name, due_ms, skipped = duty.terms, duty.terms.name, None, None
    if terms.schedule and duty.due_ms:
        name += f"@{datetime.fromtimestamp(duty.due_ms // 1000, UTC):%Y-%m-%dT%H:%MZ}"
        due_ms = next_ms(terms.schedule, terms.time_zone, draft.now_ms)
    last = duty.last_task and draft.session.find(Task, row_key(terms.agent, duty.last_task))
    if draft.session.find(Task, row_key(terms.agent, name)):
        skipped = "A task of that name exists."
    elif last and not last.is_finished:
        skipped = f"{last.name} is not finished."
    draft.emit(
        m.AssignmentDue(
            agent=terms.agent, name=terms.name, task=name, skipped=skipped, due_ms=due_ms
        )
    )


def next_ms(schedule: str, time_zone: str, after_ms: int) -> int:
    """A set hour comes once on the day that clocks go back, and late if they skip it."""
    zone = zone_named(time_zone, Refusal.INVALID_SCHEDULE)
    advice = "a schedule is five cron fields, such as: 0 9 * * mon-fri"
    is_plain = len(schedule.split()) in (1, 5) and not _RANDOM_FIELD.search(schedule)
    require(is_plain, Refusal.INVALID_SCHEDULE, advice)
    is_hourly = schedule == "@hourly" or schedule.split()[1:2] == ["*"]
    try:
        return (_next_by_the_clock if is_hourly else _next_once)(schedule, zone, after_ms)
    except ValueError:
        raise RefusalError(Refusal.INVALID_SCHEDULE, f"no such time comes; {advice}") from None


def _next_once(schedule: str, zone: tzinfo, after_ms: int) -> int:
    times = croniter(schedule, moment_at(after_ms, zone).replace(tzinfo=None, microsecond=0))
    while True:
        due_ms = round(times.get_next(datetime).replace(tzinfo=zone).timestamp() * 1000)
        if due_ms > after_ms:
            return due_ms


def _next_by_the_clock(schedule: str, zone: tzinfo, after_ms: int) -> int:
    """croniter skips an hour that comes twice, so it is asked about one offset at a time."""

    def offset_at(time_ms: int) -> timedelta:
        return moment_at(time_ms, zone).utcoffset() or timedelta()

    offset = offset_at(after_ms + 1)
    after = moment_at(after_ms, timezone(offset)).replace(microsecond=0)
    due_ms = round(croniter(schedule, after).get_next(float) * 1000)
    if offset_at(due_ms) == offset:
        return due_ms
    unchanged = bisect_left(
        range(after_ms + 1, due_ms), True, key=lambda ms: offset_at(ms) != offset
    )
    return _next_by_the_clock(schedule, zone, after_ms + unchanged)
