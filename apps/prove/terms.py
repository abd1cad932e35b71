"""Formulas, as SMT-LIB text. What is already known to be true or false is folded away."""

import re
from fractions import Fraction
from typing import TypeAlias

Term: TypeAlias = str

TRUE, FALSE = "true", "false"

_LAST_CHARACTER = 0x2FFFF  # that SMT-LIB has
_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\]')
_ESCAPE = re.compile(r"\\u\{([0-9a-f]+)\}")
_STRING = re.compile(r'"[^"]*"')
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")


class NotProved(Exception):
    """The encoding does not cover something, or the solver could not tell. It says which."""


def literal(value: bool | int | Fraction | str) -> Term:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, str):
        if value and ord(max(value)) > _LAST_CHARACTER:
            raise NotProved("a string has a character that the solver lacks")
        return '"' + _NEEDS_ESCAPE.sub(lambda it: f"\\u{{{ord(it[0]):x}}}", value) + '"'
    if value < 0:
        return f"(- {literal(-value)})"
    return str(value) if isinstance(value, int) else f"(/ {value.numerator} {value.denominator})"


def parsed(text: str) -> bool | Fraction | str:
    """A value as the solver writes it."""
    if text.startswith('"'):
        return _ESCAPE.sub(lambda it: chr(int(it[1], 16)), text[1:-1].replace('""', '"'))
    if text in (TRUE, FALSE):
        return text == TRUE
    if "root-obj" in text or not (numbers := _NUMBER.findall(text)):
        raise NotProved("the solver gave a value that is no number")
    size = Fraction(numbers[0]) / Fraction(numbers[1] if "/" in text else 1)
    return -size if "-" in text else size


def strings_in(term: Term) -> list[Term]:
    return sorted(set(_STRING.findall(term)))


def numbers_in(term: Term) -> set[Fraction]:
    fractions = {Fraction(int(a), int(b)) for a, b in re.findall(r"\(/ (\d+) (\d+)\)", term)}
    return fractions | set(map(Fraction, _NUMBER.findall(term)))


def all_of(*terms: Term) -> Term:
    return _joined("and", terms, TRUE, FALSE)


def any_of(*terms: Term) -> Term:
    return _joined("or", terms, FALSE, TRUE)


def negated(term: Term) -> Term:
    return {TRUE: FALSE, FALSE: TRUE}.get(term) or f"(not {term})"


def implies(condition: Term, result: Term) -> Term:
    return any_of(negated(condition), result)


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    return then if then == otherwise else f"(ite {condition} {then} {otherwise})"


def same(a: Term, b: Term) -> Term:
    if a == b:
        return TRUE
    return FALSE if a[0] == b[0] == '"' or {a, b} == {TRUE, FALSE} else f"(= {a} {b})"


def within(least: int, term: Term, most: int) -> Term:
    return f"(<= {literal(least)} {term} {literal(most)})"


def _joined(operator: str, terms: tuple[Term, ...], neutral: Term, decisive: Term) -> Term:
    if decisive in terms:
        return decisive
    left = [term for term in dict.fromkeys(terms) if term != neutral]
    return f"({operator} {' '.join(left)})" if left[1:] else next(iter(left), neutral)
