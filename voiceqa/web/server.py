"""Run the HTTP server on the loopback interface, and open the page in a browser."""

import errno
import logging
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from voiceqa.errors import VoiceqaError
from voiceqa.systems.model_package import open_model_package
from voiceqa.text import replace_control_characters
from voiceqa.web.app import create_app
from voiceqa.web.auth import LOOPBACK_HOST, AuthMiddleware
from voiceqa.web.http_server import create_http_server
from voiceqa.web.repository import open_repository
from voiceqa.web.service import AssessmentService

log = logging.getLogger(__name__)

MAX_PORT = 65535


def run_server(
    directory: Path, port: int, model: str, *, allow_code: bool, open_browser: bool
) -> None:
    """Serve a clinic directory until the process is interrupted.

    Args:
        directory: The clinic directory; it is created if it doesn't exist.
        port: The TCP port, or 0 for any free port.
        model: "bundled", a model package's directory, or a hub URL.
        allow_code: Whether the model package may contain Python code.
        open_browser: Whether to open the page in the default browser.
    """
    # The model is loaded in the background, so report an invalid `model` now.
    open_model_package(model, allow_code=allow_code)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    with _bind_socket(port) as server_socket, open_repository(directory) as repository:
        service = AssessmentService(repository, model, allow_code=allow_code)
        app = AuthMiddleware(create_app(service), server_socket.getsockname()[1])
        server = create_http_server(app, server_socket, repository.temp_directory)
        print(f"Open {app.url}", flush=True)
        log.info(
            "Your data is in %s. Press Ctrl-C to stop.",
            replace_control_characters(str(repository.directory)),
        )
        for problem in repository.problems:
            log.warning("%s", problem.message)
        # Redirect through a file: other users could read a token in the browser's command line.
        redirect_path = repository.directory / ".open.html"
        try:
            if open_browser:
                redirect_path.touch(0o600)
                redirect_path.write_text(f'<meta http-equiv="refresh" content="0;url={app.url}">')
                Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()
            server.run()
        finally:
            with suppress(OSError):  # the browser may hold the file open; its token has expired
                redirect_path.unlink()


def _bind_socket(port: int) -> socket.socket:
    if not 0 <= port <= MAX_PORT:
        raise VoiceqaError(f"--port must be between 0 and {MAX_PORT}, got {port}")
    try:
        return socket.create_server((LOOPBACK_HOST, port))
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else "can't be opened"
        raise VoiceqaError(f"port {port} {reason}; choose another, or omit --port") from error
