"""A role's log, as text or JSON. A log cannot be erased, so it holds no payload and no secret."""

import json
import logging
import traceback
from datetime import UTC, datetime

from remit.streams.instrumentation import tracing
from remit.streams.settings import Settings

# Any other exception may quote the value that caused it, so only its type and place are logged.
_QUOTABLE = ("aiokafka", "cimpl", "confluent_kafka", "sqlite3", "remit.streams")


def log_to_stderr(settings: Settings) -> None:
    """Other libraries stay at warnings: below that, they print the records that they carry."""
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(settings))
    # aiokafka warns of each rebalance, which is how a restart should go.
    handler.addFilter(lambda record: "because it is rebalancing" not in str(record.msg))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("remit").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


class Lines(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings, self._secrets = settings, settings.secrets()

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.name == "asyncio":  # the other lines are the task's repr, with its exception
            message = message.partition("\n")[0]
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "logger": record.name}
        line["message"] = self._hidden(message)
        error = record.exc_info and record.exc_info[1]
        stack = self._hidden(_stack(error)) if error else ""
        if self._settings.log_format == "text":
            inert = "".join(
                c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(line.values())
            )
            return f"{inert}\n{stack}".rstrip()
        parent = tracing.traceparent()
        more = {"exception": stack, "trace_id": parent.split("-")[1] if parent else ""}
        line["namespace"] = self._settings.namespace
        return json.dumps(line | {name: value for name, value in more.items() if value})

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text


def _stack(error: BaseException) -> str:
    kind = type(error)
    is_quotable = kind.__module__.startswith(_QUOTABLE) or isinstance(error, OSError)
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)
    return "\n".join([f"{kind.__name__}: {error}" if is_quotable else kind.__name__, *places])
