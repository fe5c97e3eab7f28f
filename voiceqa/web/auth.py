"""Access control: reject requests from other local users and from other web origins."""

import secrets
from collections.abc import Iterable
from http.client import HTTP_PORT
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

LOOPBACK_HOST = "127.0.0.1"
_FORBIDDEN_BODY = b"Open the whole address that `voiceqa serve` printed.\n"
_SECURITY_HEADERS = [
    ("Cache-Control", "no-store"),  # so that the browser caches no patient's audio
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "SAMEORIGIN"),
]


class AuthMiddleware:
    """WSGI middleware that mounts an application under a random token, at /TOKEN/.

    The token is in the path because a browser would send a cookie to every port of the host. The
    Host header is checked against DNS rebinding, and the Origin header against cross-site requests.
    """

    def __init__(self, application: WSGIApplication, port: int) -> None:
        self._application = application
        self._token = secrets.token_urlsafe(24)
        hostnames = {LOOPBACK_HOST, "localhost"}
        self._allowed_hosts = {f"{hostname}:{port}" for hostname in hostnames}
        if port == HTTP_PORT:  # browsers omit the default port
            self._allowed_hosts |= hostnames
        self.url = f"http://{LOOPBACK_HOST}:{port}/{self._token}/"

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        token, slash, path = environ["PATH_INFO"][1:].partition("/")
        is_same_origin = environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
        is_token_valid = secrets.compare_digest(token.encode(), self._token.encode())
        if not (host in self._allowed_hosts and is_same_origin and is_token_valid):
            start_response("403 Forbidden", [("Content-Type", "text/plain"), *_SECURITY_HEADERS])
            return [_FORBIDDEN_BODY]
        environ |= {"SCRIPT_NAME": f"/{token}", "PATH_INFO": slash + path}

        def start_secure_response(status: str, headers: list[tuple[str, str]], *args: Any) -> Any:
            headers = [(name, value) for name, value in headers if name != "Cache-Control"]
            return start_response(status, [*headers, *_SECURITY_HEADERS], *args)

        return self._application(environ, start_secure_response)
