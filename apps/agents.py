"""What an app says of its agents: their budgets, verifiers and handlers.

Terms go by agent and never by task, since an agent names its own tasks.
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from remit.apps.verifiers import Claim, Verdict
from remit.schemas.budgets import AgentSpec, Budget, checked
from remit.schemas.errors import RemitError
from remit.schemas.keys import checked_actor

F = TypeVar("F", bound=Callable[[Any], Awaitable[Any]])
V = TypeVar("V", bound=Callable[[Claim], Awaitable[Verdict]])


class TaskFunction(NamedTuple):
    """A verifier or a handler."""

    name: str
    function: Callable[[Any], Awaitable[Any]]
    timeout_ms: int
    accepts: tuple[str, ...] = ()


_NO_FUNCTION = (None, None, 0, ())


class Agents:
    """The part of an `App` that is about agents. With no `agent`, a term is for all of them."""

    def __init__(self) -> None:
        self.budgets: dict[str | None, Budget] = {}
        self.verifiers: dict[str | None, TaskFunction] = {}
        self.task_handlers: dict[str | None, TaskFunction] = {}
        self.must_verify: set[str | None] = set()

    def cap(self, budget: Budget, /, *, agent: str | None = None) -> None:
        """Cap each task. An agent's own caps take the place of the general ones, cap by cap."""
        _register(self.budgets, agent, checked(budget), "budget")

    @overload
    def verifier(self, function: V, /) -> V: ...
    @overload
    def verifier(self, /, *, agent: str | None = None, timeout: float = 30) -> Callable[[V], V]: ...
    def verifier(
        self, function: Any = None, /, *, agent: str | None = None, timeout: float = 30
    ) -> Any:
        """Judge each claim that a task is done. It may run twice, so it must only read."""
        register = _decorator(self.verifiers, agent, timeout, "verifier")
        return register(function) if function else register

    def require_verifier(self, *, agent: str | None = None) -> None:
        """Let no claim pass unverified. With no verifier to judge it, its task is stopped."""
        if agent is not None:
            checked_actor(f"agent:{agent}")
        self.must_verify.add(agent)

    @overload
    def handler(self, function: F, /) -> F: ...
    @overload
    def handler(
        self, /, *, agent: str | None = None, timeout: float = 300, accepts: Sequence[str] = ()
    ) -> Callable[[F], F]: ...
    def handler(
        self,
        function: Any = None,
        /,
        *,
        agent: str | None = None,
        timeout: float = 300,
        accepts: Sequence[str] = (),
    ) -> Any:
        """The agent's code, which a worker gives a `Run` whenever a task of its can go on.

        `accepts` names the agents that may hand it a task.
        """
        if accepts and agent is None:
            raise RemitError("A handler that accepts tasks is for one agent. Name it, as agent=.")
        givers = (accepts,) if isinstance(accepts, str) else tuple(accepts)
        for giver in givers:
            checked_actor(f"agent:{giver}")
        register = _decorator(self.task_handlers, agent, timeout, "handler", givers)
        return register(function) if function else register

    def _include_terms(self, pack: "Agents") -> None:
        self.must_verify |= pack.must_verify
        for agent, budget in pack.budgets.items():
            _register(self.budgets, agent, budget, "budget")
        for agent, declared in pack.verifiers.items():
            _register(self.verifiers, agent, declared, "verifier")
        for agent, declared in pack.task_handlers.items():
            _register(self.task_handlers, agent, declared, "handler")

    def _agent_specs(self) -> tuple[AgentSpec, ...]:
        agents = {*self.budgets, *self.verifiers, *self.task_handlers, *self.must_verify}
        return tuple(map(self._agent_spec, sorted(agents, key=lambda agent: agent or "")))

    def _agent_spec(self, agent: str | None) -> AgentSpec:
        verifier, _, verifier_ms, _ = self.verifiers.get(agent, _NO_FUNCTION)
        handler, _, handler_ms, accepts = self.task_handlers.get(agent, _NO_FUNCTION)
        return AgentSpec(
            agent=agent,
            budget=self.budgets.get(agent),
            verifier=verifier,
            verifier_ms=verifier_ms,
            handler=handler,
            handler_ms=handler_ms,
            accepts=accepts,
            requires_verifier=agent in self.must_verify,
        )


def _decorator(
    by_agent: dict[str | None, TaskFunction],
    agent: str | None,
    timeout: float,
    what: str,
    accepts: tuple[str, ...] = (),
) -> Callable[[F], F]:
    if not 0 < timeout <= 86_400:
        raise RemitError(f"A {what}'s timeout is in seconds: more than 0, and at most a day.")

    def register(function: F) -> F:
        is_async = inspect.iscoroutinefunction(function)
        if not is_async:
            raise RemitError(f"A {what} must be `async def`, so that its deadline can stop it.")
        declared = TaskFunction(function.__name__, function, round(timeout * 1000), accepts)
        _register(by_agent, agent, declared, what)
        return function

    return register


def _register(terms: dict[str | None, Any], agent: str | None, term: object, what: str) -> None:
    if agent is not None:
        checked_actor(f"agent:{agent}")
    if agent in terms:
        raise RemitError(f"There is already a {what} for {agent or 'every agent'}.")
    terms[agent] = term
