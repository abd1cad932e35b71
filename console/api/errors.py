"""Every error is JSON with a `code` to branch on and a `detail` to read."""

from collections.abc import Mapping
from http import HTTPStatus

from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from remit.apps.versions import NewerVersion
from remit.kernel.partition.ledger import BrokenLedger
from remit.projections.engine.redis_clients import RedisUnreachable
from remit.projections.queries.views import ViewBehind
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.storage.blobs import BlobError, BlobStoreUnavailable
from remit.streams.kafka.topics import Unreachable
from remit.streams.link.requests import Unanswered
from remit.streams.log import LostRecords

# A refusal that is not listed is a conflict with the session's state: 409.
_STATUSES = {
    401: (
        Refusal.UNSIGNED,
        Refusal.BAD_SIGNATURE,
        Refusal.UNKNOWN_KEY,
        Refusal.KEY_REVOKED,
        Refusal.GRANT_EXPIRED,
    ),
    403: (
        *(code for code in Refusal if code.startswith("only_") or code.endswith("_not_granted")),
        Refusal.OWN_PROPOSAL,
        Refusal.RESERVED_SESSION,
    ),
    404: (Refusal.UNKNOWN_TASK, Refusal.UNKNOWN_OPERATION, Refusal.UNKNOWN_TOOL),
    410: (Refusal.PAYLOAD_ERASED,),
    413: (Refusal.OVERSIZED, Refusal.PAYLOAD_TOO_LARGE, Refusal.DECISION_TOO_LARGE),
    422: (Refusal.INVALID_ARGUMENTS, Refusal.BAD_PAYLOAD, Refusal.MALFORMED_COMMAND),
    500: (Refusal.INTERNAL_ERROR,),
}
_STATUS_OF = {str(code): status for status, codes in _STATUSES.items() for code in codes}


class Problem(BaseModel):
    code: str
    detail: str


class HttpError(HTTPException):
    """A refusal by the service itself, which no decider has seen."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.code = code


def as_http_error(error: Exception) -> HttpError:
    match error:
        case HttpError():
            return error
        case HTTPException(status_code=status):
            return HttpError(status, HTTPStatus(status).name.lower(), error.detail, error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            return HttpError(422, "invalid_request", f"{where}: {first['msg']}"[:500])
        case RefusalError(code=code):
            status = _STATUS_OF.get(code, 409)
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return HttpError(status, code, error.detail, challenge)
        case Unanswered():
            return HttpError(504, "unanswered", f"{error} Sending it again is safe.")
        case ViewBehind() | RedisUnreachable():
            return HttpError(503, "view_behind", str(error), {"Retry-After": "1"})
        case BlobStoreUnavailable():  # its text says where the store is
            detail = "the blob store is away; send it again later"
            return HttpError(503, Refusal.BLOB_STORE_UNAVAILABLE, detail, {"Retry-After": "5"})
        case Unreachable() | KafkaError() | KafkaException() | BlobError():
            return HttpError(503, "unavailable", "Kafka or the blob store does not answer")
        case LostRecords():
            return HttpError(410, "lost_records", str(error))
        case BrokenLedger() | NewerVersion():
            return HttpError(500, "unreadable_log", str(error))
        case RemitError():
            return HttpError(422, "invalid_request", str(error))
    return HttpError(500, Refusal.INTERNAL_ERROR, "the service's log has the cause")


async def answer(_: Request, error: Exception) -> JSONResponse:
    known = as_http_error(error)
    detail = known.detail.encode(errors="replace").decode()  # it may quote a lone surrogate
    return JSONResponse({"code": known.code, "detail": detail}, known.status_code, known.headers)


def answer_errors(service: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, RemitError, Exception):
        service.add_exception_handler(kind, answer)
