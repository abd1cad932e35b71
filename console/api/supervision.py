"""A human's commands. The decider judges each one, as it would from any other client."""

from pydantic import AwareDatetime, BaseModel, Field

from remit.console.api.bodies import Body, Name, Number, Object, OperationKey, Text, Value
from remit.console.api.routing import Calling, keyed_router

router = keyed_router("supervision")


class InSession(Body):
    session: Name


class Approval(InSession):
    binding: Name = Field(description="From the pending operation, as it was shown.")
    role: Name | None = None
    args: Object | None = Field(None, description="Replaces all of its arguments.")


class Rejection(InSession):
    reason: Text


class Resolution(InSession):
    attempt: Number
    happened: bool = Field(strict=True)
    result: Value = None
    retry: bool = True


class Confirmation(InSession):
    result: Value = None


class Bouncing(InSession):
    reason: Text = ""
    after_success: bool = Field(False, strict=True, description="Needed if it was confirmed.")


class Reversal(InSession):
    whole_task: bool = False


class Undoing(BaseModel):
    undo_key: str


class OfTask(InSession):
    task: Name
    agent: Name
    note: Text = ""
    stop: Name | None = Field(None, description="Answer this stop, and no later one.")


class Extension(OfTask):
    steps: Number = 0
    money: Number = 0
    tokens: Number = 0
    seconds: Number = 0


class Delegation(Body):
    task: Name
    agent: Name
    session: Name | None = Field(None, description="The default is the task's name.")


class Return(Body):
    key_id: Name | None = Field(None, description="Someone else's key, which takes an admin.")


class Absence(Return):
    stand_in: Name
    until: AwareDatetime = Field(strict=False)
    start: AwareDatetime | None = Field(None, strict=False)


class Scope(Body):
    """An agent, a tool, or with neither, everything."""

    agent: Name | None = None
    tool: Name | None = None


class Halt(Scope):
    reason: Text = ""
    locked: bool = Field(False, description="Only an admin makes such a halt, or lifts it.")


@router.post("/operations/{key}/approve", status_code=204)
async def approve(caller: Calling, key: OperationKey, approval: Approval) -> None:
    await caller.client.human().approve(key=key, **dict(approval))


@router.post("/operations/{key}/reject", status_code=204)
async def reject(caller: Calling, key: OperationKey, rejection: Rejection) -> None:
    await caller.client.human().reject(key=key, **dict(rejection))


@router.post("/operations/{key}/withdraw", status_code=204)
async def withdraw(caller: Calling, key: OperationKey, where: InSession) -> None:
    await caller.client.human().withdraw(where.session, key)


@router.post("/operations/{key}/resolve", status_code=204)
async def resolve(caller: Calling, key: OperationKey, resolution: Resolution) -> None:
    """Settle an ambiguous attempt. If it did not happen it is tried again, unless told not."""
    await caller.client.human().resolve(key=key, **dict(resolution))


@router.post("/operations/{key}/confirm", status_code=204)
async def confirm(caller: Calling, key: OperationKey, confirmation: Confirmation) -> None:
    """Say that the receiver has finished a write that it accepted."""
    await caller.client.human().confirm(key=key, **dict(confirmation))


@router.post("/operations/{key}/bounce", status_code=204)
async def bounce(caller: Calling, key: OperationKey, bouncing: Bouncing) -> None:
    """Say that an accepted write has come back. That frees its limits, and is final."""
    await caller.client.human().bounce(key=key, **dict(bouncing))


@router.post("/operations/{key}/undo", status_code=202)
async def undo(caller: Calling, key: OperationKey, reversal: Reversal) -> Undoing:
    """Start to reverse a write. Asking twice undoes once."""
    return Undoing(undo_key=await caller.client.human().undo(key=key, **dict(reversal)))


@router.post("/tasks/extend", status_code=204)
async def extend(caller: Calling, extension: Extension) -> None:
    """Let a stopped task go on, with this much more."""
    await caller.client.human().extend(**dict(extension))


@router.post("/tasks/take-over", status_code=204)
async def take_over(caller: Calling, task: OfTask) -> None:
    """Take a task from its agent for good, to finish it by hand."""
    await caller.client.human().take_over(**dict(task))


@router.post("/tasks/cancel", status_code=204)
async def cancel(caller: Calling, task: OfTask) -> None:
    """End a task and its children. Unsent calls are never sent. Only a saga is undone."""
    await caller.client.human().cancel(**dict(task))


@router.post("/tasks/delegate", status_code=204)
async def delegate(caller: Calling, delegation: Delegation) -> None:
    """Let the agent act for you in this task and its children, while your key is live."""
    await caller.client.human().delegate(**dict(delegation))


@router.post("/tasks/undelegate", status_code=204)
async def undelegate(caller: Calling, delegation: Delegation) -> None:
    """Take a delegation back. Someone else's takes the operator role."""
    await caller.client.human().undelegate(**dict(delegation))


@router.post("/away", status_code=204)
async def away(caller: Calling, absence: Absence) -> None:
    """Let another human approve in your roles for a time."""
    await caller.client.human().away(**dict(absence))


@router.post("/back", status_code=204)
async def back(caller: Calling, who: Return) -> None:
    """End an absence. What the stand-in has approved stands."""
    await caller.client.human().back(**dict(who))


@router.post("/halt", status_code=204)
async def halt(caller: Calling, halt: Halt) -> None:
    """Answers when no partition will lease another attempt. Leased ones may still land."""
    await caller.client.human().halt(**dict(halt))


@router.post("/resume", status_code=204)
async def resume(caller: Calling, scope: Scope) -> None:
    await caller.client.human().resume(**dict(scope))
