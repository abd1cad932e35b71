"""Arithmetic on an agent's text, in bounded time and without running it as code."""

import ast
import math
import operator
from collections.abc import Callable

from .store import Refusal

MAX_EXPRESSION_CHARS = 1000
_CHARACTERS = frozenset("0123456789 +-*/().")


def _power(base: float, exponent: float) -> float:
    math.pow(base, exponent)  # overflows at once, where exact integers would grind for hours
    exact: float = base**exponent
    return exact


_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def evaluate(expression: str) -> float:
    if len(expression) > MAX_EXPRESSION_CHARS:
        raise Refusal(f"an expression may have at most {MAX_EXPRESSION_CHARS} characters")
    if not _CHARACTERS.issuperset(expression):
        raise Refusal("an expression may hold only digits, spaces and + - * / ( ) .")
    try:
        value = float(_value(ast.parse(expression.strip(), mode="eval").body))
    except ZeroDivisionError:
        raise Refusal("the expression divides by zero") from None
    except OverflowError:
        value = math.inf
    except (SyntaxError, ValueError, RecursionError):
        raise Refusal("the expression cannot be evaluated") from None
    if not math.isfinite(value):
        raise Refusal("the answer is too large")
    return value


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, operation, right):
            return _OPERATORS[type(operation)](_value(left), _value(right))
    raise ValueError("not arithmetic")
