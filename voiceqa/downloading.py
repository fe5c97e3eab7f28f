"""Resumable HTTP downloads, with retries, exponential backoff and error diagnosis."""

import errno
import time
import urllib.request
from collections.abc import Iterator, Mapping
from http import HTTPStatus

import httpx2

from voiceqa import __version__
from voiceqa.errors import VoiceqaError

TIMEOUT_SECONDS = 60
MAX_ATTEMPTS = 4  # consecutive attempts that each receive fewer than `_MIN_PROGRESS_BYTES`
_MIN_PROGRESS_BYTES = 1_000_000
_INITIAL_BACKOFF_SECONDS = 0.5
_RETRYABLE_ERRORS = (
    httpx2.RemoteProtocolError,
    httpx2.ReadError,
    httpx2.ReadTimeout,
    httpx2.WriteError,
)
OFFLINE_MESSAGE = "HF_HUB_OFFLINE is set; unset it, connect to the internet and run again"
_PROXY_LOGIN_MESSAGE = (
    "the proxy requires a login; set HTTPS_PROXY to http://USER:PASSWORD@PROXY:PORT"
)


class DownloadError(VoiceqaError):
    """A failed download. The message gives the cause and the remedy, but not the file name."""


def stream_bytes(
    url: str, start: int = 0, end: int | None = None, headers: Mapping[str, str] | None = None
) -> Iterator[bytes]:
    """Yield the bytes of a remote file in blocks, resuming after a dropped connection.

    Args:
        url: The file's URL. Redirects are followed.
        start: The offset of the first byte.
        end: The offset after the last byte, or None for the end of the file.
        headers: Extra request headers. `authorization` is dropped on a cross-origin redirect.

    Raises:
        DownloadError: On an error that is not retryable, or after `MAX_ATTEMPTS` attempts.
    """
    offset = start
    attempt_count = 0
    while True:
        attempt_start = offset
        try:
            for block in _request_range(url, offset, end, headers or {}):
                offset += len(block)
                yield block
            return
        except Exception as error:  # each proxy library has its own exception types
            has_progressed = offset - attempt_start >= _MIN_PROGRESS_BYTES
            attempt_count = 1 if has_progressed else attempt_count + 1
            if attempt_count == MAX_ATTEMPTS or not _is_retryable(error):
                raise DownloadError(describe_download_error(error)) from error
            time.sleep(_INITIAL_BACKOFF_SECONDS * 2 ** (attempt_count - 1))


def describe_download_error(error: BaseException) -> str:
    """Return a one-line cause and remedy, for the first recognised error in the exception chain."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    messages = filter(None, map(_describe_cause, causes))
    return next(messages, f"{error or type(error).__name__}".strip().partition("\n")[0])


def _request_range(
    url: str, start: int, end: int | None, headers: Mapping[str, str]
) -> Iterator[bytes]:
    # Some servers reject the HTTP library's default User-Agent.
    headers = {"user-agent": f"voiceqa/{__version__}", "accept-encoding": "identity", **headers}
    if start or end:
        headers["range"] = f"bytes={start}-{end - 1 if end else ''}"
    with httpx2.stream(
        "GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
    ) as response:
        response.raise_for_status()
        # A server without range support sends the file from offset 0.
        position = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        for block in response.iter_bytes():
            yield block[max(0, start - position) : end - position if end else None]
            position += len(block)
            if end and position >= end:
                return
    if end:
        raise DownloadError(f"the server sent {position} bytes, expected {end}; try again later")


def _is_retryable(error: Exception) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code in (408, 429)
    return isinstance(error, _RETRYABLE_ERRORS)


def _describe_cause(error: BaseException) -> str | None:
    text = str(error)
    if isinstance(response := getattr(error, "response", None), httpx2.Response):
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return _PROXY_LOGIN_MESSAGE
        status = f"{response.url.host} answered {response.status_code} {response.reason_phrase}"
        if response.status_code == HTTPStatus.UNAUTHORIZED and "/resolve/" in response.url.path:
            return f"{status}; check the model's name, and set HF_TOKEN to a valid token for it"
        if response.status_code in (401, 404):
            return f"{status}; check the name, and whether it needs a login"
        if response.status_code == HTTPStatus.FORBIDDEN:
            return f"{status}; a firewall or proxy may block it, so ask your network administrator"
        return f"{status}; try again later"
    if isinstance(error, httpx2.ProxyError):
        if "407" in text:
            return _PROXY_LOGIN_MESSAGE
        return f"the proxy refused the connection ({text}); check HTTPS_PROXY"
    if "socks" in f"{type(error).__module__} {text}".lower():
        return "the SOCKS proxy can't be used; ALL_PROXY should read socks5://PROXY:PORT"
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return "the server's certificate isn't trusted; set SSL_CERT_FILE to your CA bundle"
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        if urllib.request.getproxies().keys() & {"http", "https", "all"}:
            return "there is no connection through the proxy; check HTTPS_PROXY and ALL_PROXY"
        return "there is no connection; connect to the internet and run again"
    if isinstance(error, httpx2.UnsupportedProtocol):
        return "the URL doesn't start with https://"
    if isinstance(error, httpx2.TransportError) or "Consistency check failed" in text:
        return "the connection was interrupted repeatedly; try again, or use another network"
    if type(error).__name__ == "OfflineModeIsEnabled":
        return OFFLINE_MESSAGE
    if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
        path = error.filename or "the cache"
        return f"{path} can't be written ({error.strerror}); fix that, or choose another cache"
    return None
