"""Asking z3. A time-out is never taken for an answer."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from fractions import Fraction

from remit.apps.prove.terms import FALSE, TRUE, NotProved, Term, all_of, literal, parsed, strings_in
from remit.schemas.errors import RemitError

# For each question, in z3's own steps, so that a slow machine proves what a fast one does.
MAX_WORK = 20_000_000


class NoSolver(RemitError):
    def __init__(self) -> None:
        super().__init__("Proofs need a solver. Install it with: pip install 'remit[prove]'")


class Solver:
    """For one thread. It holds one problem at a time, and reloads any that it is asked about."""

    def __init__(self) -> None:
        try:
            import z3
        except ImportError:
            raise NoSolver from None
        self._z3, self._context = z3, z3.Context()
        self._loaded: list[str] | None = None
        self._lines = 0

    def run(self, commands: str) -> str:
        try:
            return str(self._z3.Z3_eval_smtlib2_string(self._context.ref(), commands)).strip()
        except self._z3.Z3Exception as error:
            self._context, self._loaded = self._z3.Context(), None
            raise NotProved(f"the solver failed: {str(error)[:200]}") from None

    def check(self, script: list[str], *formulas: Term) -> bool:
        """The script is in one scope, and the formulas in another, which stays for its model."""
        if self._loaded is None:
            self.run(f"(set-option :produce-unsat-cores true) (set-option :rlimit {MAX_WORK})")
            self.run("(push) (push)")
        news = script[self._lines :] if script is self._loaded else ["(pop) (push)", *script]
        self._loaded, self._lines = script, len(script)
        asserted = (f"(assert {formula})" for formula in formulas)
        answer = self.run(" ".join(["(pop)", *news, "(push)", *asserted, "(check-sat)"]))
        if answer not in ("sat", "unsat"):
            raise NotProved("the solver gave up, or ran out of time")
        return answer == "sat"


class Problem:
    """Unknowns, what is certain of them, and what would make an example easy to read."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._script: list[str] = []
        self._wishes: dict[Term, int] = {}
        self._consistent_to = 0

    def unknown(self, sort: str, *of: str) -> Term:
        """With `of`, a function of those sorts."""
        name = f"x{len(self._script)}"
        self._script.append(f"(declare-fun {name} ({' '.join(of)}) {sort})")
        return name

    def know(self, fact: Term) -> None:
        if fact != TRUE:
            self._script.append(f"(assert {fact})")

    def wish(self, *wishes: Term, rank: int = 1) -> None:
        """No proof rests on a wish. Those of a lower rank are granted first."""
        self._wishes |= dict.fromkeys(wishes, rank)

    def strings(self, formula: Term) -> list[Term]:
        """Each that is named, here or in what is known."""
        return strings_in(" ".join([formula, *self._script]))

    def is_possible(self, formula: Term) -> bool:
        if formula != FALSE and self._solver.check(self._script, formula):
            self._consistent_to = len(self._script)
            return True
        self._require_consistent()
        return False

    def _require_consistent(self) -> None:
        """Or anything could be proved."""
        if self._consistent_to < len(self._script) and not self._solver.check(self._script, TRUE):
            raise NotProved("a field's schema admits no value")
        self._consistent_to = len(self._script)

    def settle(self, formula: Term) -> bool:
        """If the formula is possible, have `value` speak of a case with the wishes that fit."""
        ranked = sorted(self._wishes, key=self._wishes.__getitem__)
        wishes = {number: f"(! {wish} :named w{number})" for number, wish in enumerate(ranked)}
        while not self._solver.check(self._script, formula, *wishes.values()):
            if not (at_odds := re.findall(r"\d+", self._solver.run("(get-unsat-core)"))):
                self._require_consistent()
                return False
            del wishes[max(map(int, at_odds))]
        return True

    def value(self, term: Term) -> bool | Fraction | str:
        """In the case that was last found."""
        found = self._solver.run(f"(eval {term} :completion true)")
        if not found.startswith(("(str.", "(seq.")):
            return parsed(found)
        places = range(self.number(f"(str.len {term})"))  # z3 gave a recipe for the string
        return "".join(chr(self.number(f"(str.to_code (str.at {term} {it}))")) for it in places)

    def number(self, term: Term) -> int:
        return int(self.value(term))

    def largest(self, formula: Term, term: Term, below: int, guesses: Iterable[int]) -> int | None:
        """Of a whole number, and at least 0. None if it can reach `below`."""

        def is_beyond(number: int) -> bool:
            return not self.is_possible(all_of(formula, f"(>= {term} {literal(number)})"))

        if not is_beyond(below):
            return None
        points = [0, *sorted({it for it in guesses if 0 < it < below}), below]
        first = bisect_left(points, True, 1, len(points) - 1, key=is_beyond)
        between = range(points[first - 1] + 1, points[first])
        return points[first - 1] + bisect_left(between, True, key=is_beyond)
