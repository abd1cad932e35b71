"""A tool's `limits`, `once_per` and `cost`, checked against its fields."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec

from remit.kernel.tools import Limit, Options
from remit.policy.contracts.currencies import is_code, minor_units
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import Misfit
from remit.policy.contracts.times import zone_named
from remit.policy.contracts.units import declared_currency
from remit.policy.control.lineage import once_per_name
from remit.schemas import control
from remit.schemas.errors import RemitError
from remit.schemas.hashing import MAX_INTEGER, Json
from remit.storage.secret_fields import has_secrets_in

_MONEY = 'Annotated[Decimal, remit.Currency("USD")]'


class Fields:
    """What a limit or a cost may name: each argument, and `facts.NAME`."""

    def __init__(self, tool: str, args: Json, facts: Json) -> None:
        self._tool = tool
        self._schemas = {"": args, "facts.": facts}
        self._known = {
            prefix + name: (prefix, member)
            for prefix, schema in self._schemas.items()
            for name, member in Reading(schema).members.items()
        }

    def limits(self, options: Options, time_zone: str) -> tuple[control.Limit, ...]:
        """`time_zone` is the app's."""
        limits = msgspec.convert(msgspec.to_builtins(options.get("limits", ())), list[Limit])
        if scope := _names(options.get("once_per")):
            limits.append(Limit(once_per_name(self._tool, scope), 1, by=scope))
        if len({limit.name for limit in limits}) < len(limits):
            raise RemitError(f"{self._tool} has two limits with one name.")
        if (cost := options.get("cost")) and isinstance(self._currency(cost), dict):
            raise RemitError(
                f"{self._tool}: costs are added up, so they need one currency, and that of {cost} "
                'varies. Convert it in the tool\'s facts, and give cost="facts.NAME".'
            )
        return tuple(self._stored(limit, time_zone) for limit in limits)

    def _stored(self, limit: Limit, time_zone: str) -> control.Limit:
        it, scope = f"{self._tool}: the limit {limit.name}", _names(limit.by)
        for field in scope:
            self._field(field)
        if limit.window and limit.per != "ever":
            raise RemitError(f"{it} has both a period and a rolling window. Give per or window.")
        if limit.time_zone not in (None, "UTC") and limit.per == "ever":
            raise RemitError(f"{it} has a time_zone, which says when a period begins. Give per.")
        zone = "UTC" if limit.per == "ever" else limit.time_zone or time_zone
        zone_named(zone)
        currency = self._currency_of(it, limit)
        return control.Limit(
            name=limit.name,
            maximum=_maximum(it, limit.maximum, currency),
            sum=limit.sum,
            per=limit.per,
            by=scope[0] if scope else None,
            also_by=scope[1:],
            time_zone=zone,
            window_ms=round((limit.window or 0) * 1000),
            currency=currency,
        )

    def _currency_of(self, it: str, limit: Limit) -> str:
        declared = self._currency(limit.sum) if limit.sum else ""
        if isinstance(declared, dict):
            if not is_code(limit.currency):
                raise RemitError(
                    f"{it} sums {limit.sum}, whose currency varies. Give one limit for each "
                    'currency, with its code, as in currency="EUR".'
                )
            return limit.currency
        if limit.currency not in ("", declared):
            counted = f"{limit.sum} is in {declared}" if declared else f"it sums no {_MONEY}"
            raise RemitError(f"{it} is in {limit.currency}, but {counted}.")
        return str(declared)

    def _currency(self, amount: str) -> Json:
        """As its schema declares it, or "" for a whole number."""
        prefix, field = self._field(amount)
        if field.kinds == {"integer"} and not field.currency:
            return ""
        is_decimal = "decimal" in field.kinds and field.kinds <= {"decimal", "integer", "number"}
        match field.currency:
            case {"field": str(name)} if is_decimal:
                self._field(prefix + name)
            case code if not (is_decimal and is_code(code)):
                raise RemitError(
                    f"{self._tool}: {amount} must be an int, such as a count of cents, or money, "
                    f"such as {_MONEY}."
                )
        return field.currency

    def _field(self, path: str) -> tuple[str, Reading]:
        if path not in self._known:
            raise RemitError(f"{self._tool} has no {path}. It has: {', '.join(self._known)}.")
        prefix, field = self._known[path]
        if has_secrets_in(field.schema, self._schemas[prefix]):
            raise RemitError(
                f"{self._tool}: a limit cannot count by {path}, which holds a secret: Remit "
                "cannot tell whether two secrets are equal. Count by a field that is not one."
            )
        return prefix, field


def require_one_currency(tools: Iterable[control.ToolSpec]) -> None:
    """A session's `spent` and a task's budget add up every tool's cost."""
    names = {declared_currency(tool, tool.cost): tool.name for tool in tools if tool.cost}
    if len(names) > 1:
        each = (f"that of {name} is {f'in {it}' if it else 'an int'}" for it, name in names.items())
        raise RemitError(
            f"Costs are added up, so they need one currency, but {' and '.join(each)}. Convert "
            'one in its tool\'s facts, and give cost="facts.NAME".'
        )


def _names(fields: str | Sequence[str] | None) -> tuple[str, ...]:
    return (fields,) if fields and isinstance(fields, str) else tuple(fields or ())


def _maximum(it: str, maximum: int | Decimal, currency: str) -> int:
    if currency:
        try:
            return minor_units(maximum, currency)
        except Misfit as why:
            raise RemitError(f"{it} cannot be {maximum}: {why}.") from None
    if type(maximum) is not int or not 0 <= maximum <= MAX_INTEGER + 1:
        raise RemitError(f"{it} cannot be {maximum}: give a whole number that is not negative.")
    return maximum
