"""The rows that operations, tasks and limits leave in a session."""

from typing import Literal, NamedTuple

from remit.kernel.state.session import Row
from remit.policy.budgets import DEFAULT
from remit.schemas.assignments import Assigned
from remit.schemas.budgets import Budget, Spend
from remit.schemas.control import NOTIFY, Safety
from remit.schemas.envelopes import Payload
from remit.schemas.hand_offs import HandedOff
from remit.schemas.hashing import digest
from remit.schemas.keys import actor_of, name_of
from remit.schemas.limits import LimitShare
from remit.schemas.operations import Status
from remit.schemas.partitions import Circuit
from remit.schemas.routing import Routing
from remit.schemas.stops import Fate, TaskStopped

FINAL = frozenset[Status](
    {"executed", "bounced", "failed", "denied", "rejected", "expired", "withdrawn"}
)
UNSENT = frozenset[Status]({"proposed", "fetching", "pending", "waiting", "reserving", "approved"})
_NOTHING = Spend()


class Approval(NamedTuple):
    role: str
    by: str
    key_id: str
    deputy: str = ""  # the role that they held in its place
    lent_by: str = ""  # the key of the human for whom they stood in
    passkey: str = ""  # the id of the one that signed it

    @property
    def lacks_passkey(self) -> bool:
        """One that a dry run supposes is by nobody, and is taken to have one."""
        return bool(self.by) and not self.passkey


class BeforeEdit(NamedTuple):
    """The fields of an operation that an edit, and the facts fetched for it, replace."""

    args: Payload
    fingerprint: bytes
    first_fingerprint: bytes | None
    is_edited: bool
    editor: Approval | None
    earlier_args: tuple[Payload, ...]
    repeats: int
    facts: Payload | None
    facts_fingerprint: bytes


class Op(Row, frozen=True, kw_only=True):
    """An operation: one call of a tool, from its proposal to its end."""

    # Who proposed which call.
    agent: str
    task: str
    name: str
    tool: str
    tool_version: str
    safety: Safety
    proposer: str
    on_behalf_of: str | None = None
    verified_by: str | None = None  # the key that vouched for that, when policy was last asked
    grant: str = ""  # the id of the proposer's key
    givers: tuple[str, ...] = ()  # its task's, if it is in an agent's name
    correlation: str | None = None
    status: Status = "proposed"  # `lifecycle` says which event changes it to what

    # Its arguments.
    args: Payload
    fingerprint: bytes
    first_fingerprint: bytes | None = None  # set once the arguments have been edited or respelt
    is_edited: bool = False  # by a human
    editor: Approval | None = None  # the approval that came with the latest such edit
    earlier_args: tuple[Payload, ...] = ()  # as they were before each time that they were respelt
    repeats: int = 0  # how many calls like it came before
    before_edit: BeforeEdit | None = None  # kept until policy has held or allowed the edited call

    # The facts that a worker fetched for policy.
    facts: Payload | None = None
    facts_fingerprint: bytes = b""
    facts_round: int = 0
    facts_ms: int = 0  # when they were fetched, or 0 once an attempt has used them
    facts_control_offset: int = -1

    # Policy's judgement, and the approvals that it asked for.
    rule: str = ""
    roles: tuple[str, ...] = ()
    role_sets: tuple[tuple[str, ...], ...] = ()
    routing: Routing | None = None
    binding: str = ""  # a digest of what the approver is shown
    expires_ms: int = 0
    approvals: tuple[Approval, ...] = ()
    waits_since_ms: int = 0  # when a rule marked `@wait` first stopped it
    waits_under: str = ""  # the version of the policy that last did

    # What it takes from budgets and limits.
    cost: int = 0
    generation: int = 0  # how often it has asked for shares
    shares: tuple[LimitShare, ...] = ()
    awaiting: tuple[str, ...] = ()  # limit sessions that have yet to answer
    room_asked: tuple[str, ...] = ()  # likewise, when it has only asked whether it would fit

    # Its attempts, and those whose outcome is unknown.
    attempt: int = 0
    lease_id: str = ""
    deadline_ms: int = 0
    in_doubt: bool = False
    doubted_attempt: int = 0  # the oldest that may have happened, and when it was leased
    doubted_since_ms: int = 0
    suspect: tuple[int, int] = (0, 0)  # an attempt that another cluster may have made, and when
    failures: int = 0

    # How long it has waited.
    tries: int = 0  # orders issued since the status changed
    escalated: bool = False
    reminders: int = 0

    # How it ended.
    result: Payload | None = None
    reason: Payload | None = None
    landed: tuple[int, ...] = ()  # attempts known to have had the effect
    is_reported: bool = False  # its receipt came from the tool itself, with its notes
    has_incident: bool = False  # a duplicate that no human has dismissed
    has_outlived_task: bool = False  # its session is closed
    refused_in_run: int = 0  # the last run to be told again that it was refused

    # The keys of related operations.
    previous: str | None = None  # in the task, by order of proposal
    previous_write: str | None = None  # in the task, by order of effect
    previous_effect: str | None = None  # likewise, in the whole tree of tasks
    undoes: str | None = None
    undo: str | None = None
    undo_tries: int = 0
    undo_goes_on: bool = False
    is_left_standing: bool = False  # an operator has said that it needs no undo

    @property
    def sent_args(self) -> Payload | None:
        """As the agent or the editor spelt them, if they have been respelt since."""
        return self.earlier_args[0] if self.earlier_args else None

    @property
    def room_awaited(self) -> tuple[str, ...]:
        return self.room_asked if self.status == "reserving" else ()

    @property
    def is_final(self) -> bool:
        return self.status in FINAL

    @property
    def needs_making_good(self) -> bool:
        """It is a write that a saga found no undo for, or an undo that failed."""
        return self.escalated and self.is_final and not self.is_notice

    @property
    def is_notice(self) -> bool:
        return self.tool == NOTIFY

    @property
    def is_the_agents(self) -> bool:
        return self.undoes is None and not (self.is_notice or self.has_outlived_task)

    @property
    def is_in_an_agents_name(self) -> bool:
        """Its own calls are, and so are the undos of a saga that it failed."""
        return self.proposer.startswith("agent:")

    @property
    def agents(self) -> tuple[str, ...]:
        """Those that answer for it: halting or shadowing any of them reaches it."""
        givers = (name_of(actor_of(key_id)) for key_id in self.givers)
        return (self.agent, *givers) if self.is_in_an_agents_name else ()

    @property
    def is_leased(self) -> bool:
        return self.status == "executing" and self.attempt != self.suspect[0]  # that one is unsent

    @property
    def awaits_worker(self) -> bool:
        if self.status == "waiting":  # for a new policy, which wakes the same rows
            return True
        # With no tries yet, the timer is a back-off, which must run its course.
        if self.status == "ambiguous" and self.escalated:
            return False
        return self.tries > 0 and self.status in ("fetching", "approved", "ambiguous")


class Task(Row, frozen=True, kw_only=True):
    """Its timer is its deadline, or while it is stopped, the next reminder."""

    agent: str
    name: str
    run: int = 0
    on_behalf_of: str | None = None
    open: int = 0  # operations that have not ended
    held: tuple[str, ...] = ()  # those of them that have waited for approval
    open_writes: int = 0  # its descendants' too
    committed: int = 0
    last_op: str | None = None
    last_write: str | None = None
    last_effect: str | None = None  # of a task with no parent: the last write in its tree
    is_saga: bool = False
    snapshot: str | None = None

    budget: Budget = DEFAULT
    spent: Spend = _NOTHING  # its children's too
    deadline_ms: int | None = None
    stopped: TaskStopped | None = None
    stops: int = 0
    reminders: int = 0
    parked: tuple[str, ...] = ()  # operations that wait for more money

    parent: str | None = None  # a task's key, like each of `open_children`
    parent_run: int = 0
    children: int = 0
    open_children: tuple[str, ...] = ()

    handed_off: HandedOff | None = None
    givers: tuple[str, ...] = ()  # the ids of the keys that handed it, or an ancestor, down
    extensions_seen: int = 0  # of its ancestors, when its latest run began
    has_news: bool = False  # a task that it handed off has ended since then
    last_words: Payload | None = None  # why it was ended, for the task that handed it off

    assigned: Assigned | None = None
    handling: Literal["scheduled", "suspended"] | None = None  # unless a process has it
    rounds: int = 0

    state_version: int = 0  # the agent's, as the latest run read it
    claims: int = 0
    is_claimed: bool = False
    summary: Payload | None = None  # set once it is complete
    verifier: str = ""
    evidence: Payload | None = None
    ended: Fate | None = None

    @property
    def is_finished(self) -> bool:
        return self.summary is not None or self.ended is not None

    @property
    def parent_name(self) -> str | None:
        return self.parent and name_in(self.parent)

    @property
    def is_top(self) -> bool:
        """Whether it has runs of its own, and is not run as part of its parent's."""
        return self.parent is None or self.handed_off is not None

    @property
    def is_going(self) -> bool:
        return not (self.is_finished or self.stopped)


class Entry(Row, frozen=True, kw_only=True):
    """One value in a task's journal."""

    value: Payload


class Releasing(Row, frozen=True, kw_only=True):
    """Shares given up, until each limit has said so."""

    operation: str
    generation: int
    sessions: tuple[str, ...]
    tries: int = 0


class Reservation(Row, frozen=True, kw_only=True):
    """In a limit's session. It is never removed: once released, it is the tombstone."""

    granted: bool
    period: str = ""
    amount: int = 0


class Usage(Row, frozen=True, kw_only=True):
    """In a limit's session: one period's total."""

    used: int


class Breakers(Row, frozen=True, kw_only=True):
    """In a partition's session: the circuits that its worker has reported tripped."""

    tripped: tuple[tuple[str, Circuit], ...] = ()


def row_key(*parts: object) -> str:
    """Names hold no control characters, so this is never ambiguous."""
    return "\x1f".join(map(str, parts))


def name_in(task_key: str) -> str:
    return task_key.partition("\x1f")[2]


def repeats_key(tool: str, fingerprint: bytes) -> str:
    return row_key(tool, fingerprint[:16].hex())


def undo_key(key: str, earlier_tries: int) -> str:
    return digest("remit.undo", key, str(earlier_tries))[:16].hex()
