"""The Flask application factory, and the mapping from exceptions to HTTP error responses."""

import logging
import mimetypes
from http import HTTPStatus

from flask import Flask, Response, current_app
from werkzeug.exceptions import HTTPException

from voiceqa.errors import VoiceqaError
from voiceqa.inference.error_isolation import describe_exception
from voiceqa.web.errors import (
    ConflictError,
    FileInUseError,
    ModelNotReadyError,
    NotFoundError,
    StorageError,
    convert_os_error,
)
from voiceqa.web.routes import clinic, patients, recordings, reports, visits
from voiceqa.web.routes.context import SERVICE_KEY
from voiceqa.web.service import AssessmentService

log = logging.getLogger(__name__)

_STATUS_BY_ERROR_TYPE = {
    NotFoundError: HTTPStatus.NOT_FOUND,
    ConflictError: HTTPStatus.CONFLICT,
    FileInUseError: HTTPStatus.LOCKED,
    ModelNotReadyError: HTTPStatus.SERVICE_UNAVAILABLE,
    StorageError: HTTPStatus.INSUFFICIENT_STORAGE,
}
# The Windows registry may map these to other types, which the browser rejects under `nosniff`.
_MIME_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'"
)


def create_app(service: AssessmentService) -> Flask:
    """Build the WSGI application. It has no access control: wrap it in `AuthMiddleware`."""
    for suffix, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, suffix)
    app = Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.extensions[SERVICE_KEY] = service
    app.add_url_rule("/", view_func=_send_index_page)
    for routes in (clinic, patients, visits, recordings, reports):
        app.register_blueprint(routes.blueprint)
    app.register_error_handler(VoiceqaError, _handle_voiceqa_error)
    app.register_error_handler(OSError, _handle_os_error)
    app.register_error_handler(HTTPException, _handle_http_error)
    app.register_error_handler(Exception, _handle_unexpected_error)
    return app


def _send_index_page() -> Response:
    response = current_app.send_static_file("index.html")
    response.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
    return response


def _handle_voiceqa_error(error: VoiceqaError) -> Response:
    status = _STATUS_BY_ERROR_TYPE.get(type(error), HTTPStatus.BAD_REQUEST)
    return _make_error_response(str(error), status)


def _handle_os_error(error: OSError) -> Response:
    return _handle_voiceqa_error(convert_os_error(error))


def _handle_http_error(error: HTTPException) -> Response:
    status = error.code or HTTPStatus.INTERNAL_SERVER_ERROR
    return _make_error_response(f"the request failed ({error.name})", status)


def _handle_unexpected_error(error: Exception) -> Response:
    log.error("A request failed", exc_info=error)
    return _make_error_response(
        f"the request failed: {describe_exception(error)}", HTTPStatus.INTERNAL_SERVER_ERROR
    )


def _make_error_response(message: str, status: int) -> Response:
    """Format `message` as a plain-text sentence, which the page displays verbatim."""
    sentence = message[:1].upper() + message[1:].removesuffix(".") + "."
    return Response(sentence, int(status), mimetype="text/plain")
