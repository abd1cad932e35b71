"""A tool's manifest entry, compiled for checking arguments and showing them to Cedar."""

import json
from functools import cached_property

import jsonschema_rs

from remit.policy.contracts.cedar_types import Misfit, shape_of
from remit.policy.contracts.currencies import is_code
from remit.policy.contracts.groups import BY_SAFETY, UNDOS
from remit.policy.contracts.hints import RESPELT, RETURNS
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import completed, normal
from remit.policy.contracts.results import Results
from remit.policy.contracts.validation import Validator
from remit.schemas.control import UNDO_SUFFIX, ToolSpec
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json
from remit.storage.secret_fields import HIDDEN, as_tokens, has_secrets, secrets_in

_CEDAR_ESCAPES = frozenset({"__entity", "__extn", "__expr"})
_QUOTE_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames")


class Contract:
    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec
        self.is_undo = spec.name.endswith(UNDO_SUFFIX)
        self.groups = (UNDOS,) if self.is_undo else BY_SAFETY[spec.safety] + spec.groups
        self.schema: Json = json.loads(spec.args_schema)
        self.args = shape_of(self.schema)
        self.facts_schema: Json = json.loads(spec.facts_schema or "{}")
        self.facts = shape_of(self.facts_schema)
        self.reading, self._facts = Reading(self.schema), Reading(self.facts_schema)
        self.is_respelt = self.schema.get(RESPELT) is True
        self._has_secrets = has_secrets(self.schema)
        self._validator = Validator(spec.name, as_tokens(self.schema))

    @cached_property
    def results(self) -> Results:
        return Results(self.spec.name, json.loads(self.schema.get(RETURNS, "{}")))

    def needs_a_human(self, *, by_agent: bool) -> bool:
        """Unless the permit is marked `@unattended`. An undo that a human asked for has one."""
        if self.is_undo:
            return by_agent
        return self.spec.safety == "external" and not self.spec.undoable

    def check(self, args: Json) -> None:
        name = self.spec.name
        require(isinstance(args, dict), Refusal.INVALID_ARGUMENTS, f"{name} takes a JSON object")
        try:
            self._validator.validate(args)
        except jsonschema_rs.ValidationError as error:
            raise RefusalError(Refusal.INVALID_ARGUMENTS, self._complaint(error)) from None
        if self._has_secrets:
            require(
                all(each.startswith(HIDDEN) for each in secrets_in(self.schema, args)),
                Refusal.SECRET_IN_THE_CLEAR,
                f"{name} was sent a secret unhidden, and the commands topic now holds it; "
                "replace it, and call through a client that connected after the tool was applied",
            )
        require(
            not _has_escape(args),
            Refusal.INVALID_ARGUMENTS,
            f"{name}: the keys __entity, __extn and __expr belong to Cedar",
        )

    def _complaint(self, error: jsonschema_rs.ValidationError) -> str:
        """It is logged in the clear, so it names only what the schema names: a key can be data."""
        known = self.schema.get("properties", {})
        where = "".join(f".{part}" for part in error.instance_path[:1] if part in known)
        why = error.message
        if error.kind.name in _QUOTE_KEYS:
            takes = "" if error.instance_path else f"; it takes {', '.join(known) or 'none'}"
            why = f"it has a field that is not allowed{takes}"
        return f"{self.spec.name}{where}: {why}"

    def normal(self, args: Json) -> Json:
        """One value for every spelling of the arguments that the schema can tell of."""
        return normal(args, self.reading)

    def completed(self, args: Json) -> Json:
        """The arguments as a human should be shown them: with the defaults that the tool uses."""
        return completed(args, self.reading)

    def plain_defaults_for(self, args: Json) -> dict[str, Json]:
        """The omitted arguments whose default the tool cannot tell from the same value, given."""
        if self.is_respelt:
            return {}
        omitted = ((name, it) for name, it in self.reading.defaults.items() if name not in args)
        return {name: it for name, it in omitted if isinstance(it, str | int | float)}

    def defaults_lost_to(self, heir: "Contract", args: Json) -> dict[str, Json]:
        """The arguments to give in full, so that another version reads them as this one does."""
        full = completed(args, self.reading, with_nulls=True)
        meant, read = heir.normal(full), heir.normal(args)
        taken = full.keys() & heir.schema.get("properties", {})
        return {name: full[name] for name in sorted(taken) if meant.get(name) != read.get(name)}

    def field(self, path: str, args: Json, facts: Json, *, in_utc: bool = False) -> Json:
        """An argument, or `facts.NAME`, as a limit or a cost names it."""
        if path.startswith("facts."):
            return normal(facts, self._facts, in_utc=in_utc).get(path.removeprefix("facts."))
        return normal(args, self.reading, in_utc=in_utc).get(path)

    def kinds_of(self, path: str) -> frozenset[str]:
        """The JSON types of an argument, or of `facts.NAME`."""
        whole = self._facts if path.startswith("facts.") else self.reading
        return whole.members[path.removeprefix("facts.")].kinds

    def declared_currency(self, path: str) -> Json:
        name = path.removeprefix("facts.")
        field = (self.reading if name == path else self._facts).members.get(name)
        return field.currency if field else ""

    def currency(self, path: str, args: Json, facts: Json) -> str:
        """The code of a field that is money, and otherwise empty."""
        if not (code := self.declared_currency(path)):
            return ""
        if isinstance(code, dict):
            code = self.field(
                "facts." * path.startswith("facts.") + str(code.get("field")), args, facts
            )
        if not (isinstance(code, str) and is_code(code.upper())):
            raise Misfit(f"the currency of {path} must be a code, such as USD")
        return code.upper()

    @cached_property
    def currencies(self) -> dict[str, str]:
        """For a human: the code of each field that is always in one currency."""
        facts = {f"facts.{name}": field for name, field in self._facts.members.items()}
        fields = self.reading.members | facts
        return {path: it.currency for path, it in fields.items() if is_code(it.currency)}

    def field_as_sent(self, path: str, args: Json, facts: Json) -> Json:
        """Limits once told values apart by their spelling, and what they counted then counts."""
        if path.startswith("facts."):
            return facts.get(path.removeprefix("facts."))
        return args.get(path, self.reading.defaults.get(path))


def _has_escape(value: Json) -> bool:
    if isinstance(value, dict):
        return not _CEDAR_ESCAPES.isdisjoint(value) or any(map(_has_escape, value.values()))
    return isinstance(value, list) and any(map(_has_escape, value))
