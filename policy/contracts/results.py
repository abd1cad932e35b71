"""What a tool returns, for when a human who found its effect gives the result in its stead."""

import jsonschema_rs

from remit.policy.contracts.edits import notation_of
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.validation import Validator
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json


class Results:
    def __init__(self, tool: str, schema: Json) -> None:
        self._tool, self.reading = tool, Reading(schema)
        self.notation = notation_of(self.reading)
        self._validator = Validator(tool, schema, checks_formats=True)

    @property
    def blank(self) -> Json:
        """The result when the human gives none. It need not fit."""
        blanks: dict[str, Json] = {"null": None, "string": "", "object": {}}
        return next((it for kind, it in blanks.items() if kind in self.reading.kinds), None)

    def check(self, result: Json) -> None:
        """A receipt is for good, so one that the agent cannot read must never be recorded."""
        try:
            self._validator.validate(result)
        except jsonschema_rs.ValidationError as error:
            # It is logged in the clear, so it names only what the schema names.
            known = self.reading.members
            where = "".join(f"{part}: " for part in error.instance_path[:1] if part in known)
            quotes_keys = error.kind.name.endswith(("Properties", "propertyNames"))
            why = "it has a field that is not allowed" if quotes_keys else error.message
            detail = f"{self._tool} could not have returned that: {where}{why}"
            raise RefusalError(Refusal.INVALID_RESULT, detail) from None
