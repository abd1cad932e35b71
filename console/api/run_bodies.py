"""What an agent sends about a run, and what it is answered."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from remit.console.api.bodies import Body, Name, Number, Object, Text, Value

Confidence = Annotated[float, Field(ge=0, le=1)]


class Caps(Body):
    steps: Number | None = None
    money: Number | None = None
    tokens: Number | None = None
    seconds: Number | None = None
    repeats: Number | None = None
    refusals: Number | None = None
    confidence: Confidence | None = None
    depth: Number | None = None
    children: Number | None = None


class Amount(Body):
    steps: Number = 0
    money: Number = 0
    tokens: Number = 0


class Origin(Body):
    """What led to a task or a step. It is stored in the clear."""

    at: AwareDatetime | None = Field(None, description="When that happened at its source.")
    cause: Name | None = Field(None, description="What it was, such as a webhook's id.")
    correlation: Name | None = Field(None, description="The work's id in your other systems.")


class Child(Body):
    task: Name
    budget: Caps | None = Field(None, description="Can only tighten the app's caps.")
    labels: dict[Name, Name] = Field({}, description="Such as the model. Stored in the clear.")


class Start(Child):
    session: Name | None = Field(None, description="The default is the task's name.")
    on_behalf_of: Name | None = Field(None, description="The human for whom the agent acts.")
    subject: Name | None = Field(None, description="Whose data the session holds, for erasure.")
    origin: Origin | None = None


class Started(BaseModel):
    run: str = Field(description="Goes in the path of this run's requests.")
    session: str
    task: str
    number: int
    state: Any = Field(description="The agent's state, as its last verified run left it.")
    budget: Caps
    spent: Amount


class Proposal(Body):
    tool: Name
    args: Object = Field(default_factory=dict)
    rests_on: tuple[Name, ...] = ()
    origin: Origin | None = None
    confidence: Confidence | None = None


class Standing(BaseModel):
    """Only the fields that belong to the `outcome` are present."""

    outcome: Literal["done", "pending", "denied", "failed", "ambiguous"]
    key: str
    result: Any = None
    edited: Any = Field(None, description="The arguments that were used, if a human changed them.")
    skipped: bool = Field(False, description="It had happened before this request.")
    status: str = Field(
        "",
        description="If denied: denied, rejected, expired or withdrawn. A write that finishes "
        "later is pending while it is accepted, and failed once it has bounced.",
    )
    rule: str = ""
    reason: str = ""
    roles: tuple[str, ...] = ()
    role_sets: tuple[tuple[str, ...], ...] = Field((), description="Each would be enough.")
    needs: str = Field("", description="Who must still approve it, in words.")
    binding: str = ""
    attempt: int = 0


class Kept(BaseModel):
    value: Any


class Entry(Body):
    value: Value
    used: Amount | None = Field(None, description="What making it took from the budget.")
    labels: dict[Name, Name] = Field(default_factory=dict)
    untrusted: bool = False


class Completion(Body):
    summary: Value = None
    state: Value = Field(None, description="The agent's new state, committed only on a pass.")


class Judgement(BaseModel):
    passed: bool
    verified: bool = Field(description="It passed, and a verifier of the app's said so.")
    reasons: list[str]
    evidence: Any
    verifier: str


class HandOff(Body):
    agent: Name = Field(description="Its handler must accept tasks from you.")
    input: Value = None
    budget: Caps | None = Field(None, description="Can only tighten the app's caps.")


class ChildJudgement(Judgement):
    summary: Any


class Failure(Body):
    reason: Text


class Question(Body):
    question: Text


class Answer(BaseModel):
    note: str
