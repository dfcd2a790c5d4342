"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import redis
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from directsem.errors import DirectSEMError
from directsem_service.parsing import invalid
from directsem_service.views import View
from directsem_worker.room import DISK_ERRORS, JournalFull
from directsem_worker.store import OUTAGES

MEDIA_TYPE = "application/problem+json"
STATUS = {
    "key_required": 401,
    "key_invalid": 401,
    "token_invalid": 401,
    "signature_invalid": 401,
    "foreign_request": 403,
    "not_found": 404,
    "no_result": 409,
    "no_draws": 409,
    "draws_changed": 409,
    "no_scores": 409,
    "no_cases": 409,
    "job_ended": 409,
    "table_gone": 409,
    "row_conflict": 409,
    "column_in_use": 409,
    "has_appended_rows": 409,
    "newer_format": 409,
    "upload_too_large": 413,
    "rate_limited": 429,
    "queue_quota": 429,
    "storage_quota": 429,
    "internal_error": 500,
    "unavailable": 503,
    "storage_full": 507,
}
"""Any other code is bad input, which is 422."""

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}, 503: {"Retry-After": "2"}}
HANDLED = (
    DirectSEMError,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    *OUTAGES,
    redis.OutOfMemoryError,
    redis.ReadOnlyError,
    redis.exceptions.NoPermissionError,
)


def is_disk_full(error: Exception) -> bool:
    """An outside Redis refuses writes with MISCONF while it cannot write its files."""
    if isinstance(error, redis.ResponseError):
        return "MISCONF" in str(error)
    return isinstance(error, OSError) and error.errno in DISK_ERRORS


class Problem(View):
    """An error, as RFC 9457 describes."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """The cause and the remedy, for people."""
    line: int | None = None
    """The place in the model's text."""
    column: int | None = None


def documented(description: str) -> dict[str, Any]:
    return {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }


def respond(
    error: DirectSEMError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    status = status or STATUS.get(error.code, 422)
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=error.detail,
        line=error.line,
        column=error.column,
    )
    return Response(
        problem.model_dump_json(exclude_none=True), status, headers or _HEADERS.get(status), MEDIA_TYPE
    )


async def handle(request: Request, error: Exception) -> Response:
    match error:
        case DirectSEMError():
            return respond(error)
        case RequestValidationError():
            return respond(invalid(error.errors()))
        case HTTPException(status_code=status):
            code = HTTPStatus(status).name.lower()
            return respond(DirectSEMError(code, f"{error.detail}. See /docs."), status, error.headers)
        case ClientDisconnect():
            return respond(DirectSEMError("incomplete_body", "The body was cut short."), 400)
        case JournalFull():
            return respond(DirectSEMError("storage_full", str(error)))
        case redis.ReadOnlyError() | redis.exceptions.NoPermissionError():
            return respond(
                DirectSEMError(
                    "unavailable", "Redis refuses a command that DirectSEM needs. Tell the operator."
                )
            )
        case redis.OutOfMemoryError():
            return respond(
                DirectSEMError("storage_full", "The server's Redis is full. Ask the operator for room.")
            )
        case _:
            return respond(DirectSEMError("unavailable", "Redis cannot be reached. Try again shortly."))
