"""A waitress server that keeps request and response bodies out of the system's temp directory."""

import io
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from wsgiref.types import WSGIApplication

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import BaseWSGIServer, create_server

from voiceqa.web.models import generate_id

MAX_UPLOAD_BYTES = 1_500_000_000  # one hour of 48 kHz, 32-bit stereo
MAX_JSON_BYTES = 1_000_000  # a body up to this size stays in memory
THREAD_COUNT = 16  # more than a browser's connections, so that no save waits for a rating


class _BodyBuffer(io.RawIOBase):
    """A request body in a file, with the interface of waitress's buffers.

    waitress would answer a failed write by closing the connection. This buffer discards the rest
    of the body instead, and raises the error when the application reads it.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / f".body.{generate_id()}"
        self._file: IO[bytes] | None = None
        self._error: OSError | None = None
        self._size_bytes = 0

    def __len__(self) -> int:
        return self._size_bytes

    def append(self, data: bytes) -> None:
        self._size_bytes += len(data)
        if self._error is None:
            try:
                if self._file is None:
                    self._path.parent.mkdir(exist_ok=True)
                    self._file = self._path.open("w+b")
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                self._error = error
                self._delete_file()

    def getfile(self) -> "_BodyBuffer":
        if self._file:
            self._file.seek(0)
        return self

    def readinto(self, buffer: Any) -> int:
        if self._error:
            raise self._error
        data = self._file.read(len(buffer)) if self._file else b""
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._delete_file()
        super().close()

    def _delete_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):  # a full disk fails the flush again
                file.close()
            with suppress(OSError):  # the next start removes it
                self._path.unlink()


def create_http_server(
    application: WSGIApplication, server_socket: socket.socket, temp_directory: Path
) -> BaseWSGIServer:
    """Create a server on `server_socket` that buffers large request bodies in `temp_directory`."""

    class Parser(HTTPRequestParser):
        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if self.body_rcv is not None and (self.chunked or self.content_length > MAX_JSON_BYTES):
                self.body_rcv.buf = _BodyBuffer(temp_directory)  # type: ignore[assignment]

    class Channel(HTTPChannel):
        parser_class = Parser

        def handle_close(self) -> None:
            if self.request is not None:  # an incomplete request, which waitress doesn't close
                self.request.close()
            super().handle_close()

    server = create_server(
        application,
        sockets=[server_socket],
        threads=THREAD_COUNT,
        max_request_body_size=MAX_UPLOAD_BYTES,
        inbuf_overflow=MAX_JSON_BYTES + 1,
        outbuf_overflow=sys.maxsize,  # the application builds each response in memory anyway
    )
    assert isinstance(server, BaseWSGIServer)
    server.channel_class = Channel
    return server
