"""Run an encoder in ONNX Runtime. Its ONNX file is built on first use, in the user's cache."""

import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.onnx.session import (
    CORRUPT_MODEL_ERRORS,
    PROVIDERS,
    InferenceSession,
    create_session_options,
)
from voiceqa.errors import VoiceqaError, require_recipes_extra
from voiceqa.files import atomic_write, hash_values, remove_stale_temp_files

log = logging.getLogger(__name__)

EXPORT_VERSION = 1  # part of the cache key: increment it when an exported module's output changes

# Sessions open one at a time: torch can't trace on two threads at once, and the preloading threads
# leave a core to the caller. A fork waits for it, or the child would inherit it locked.
_session_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_session_lock.acquire,
        after_in_parent=_session_lock.release,
        after_in_child=_session_lock.release,
    )

Float32Array = NDArray[np.float32]


class OnnxModel:
    """The encoder for one feature type: `asr`, `ssl` or `summaries`. Thread-safe.

    If its file is cached, a background thread opens the session while the caller decodes the audio.
    """

    def __init__(self, feature_type: str, encoder: EncoderConfig, thread_count: int) -> None:
        assert encoder.revision, "pin_revisions comes first"
        self.feature_type = feature_type
        self.encoder = encoder
        self.thread_count = thread_count
        key = hash_values(EXPORT_VERSION, feature_type, encoder.model_dump(exclude={"model"}))
        self.path = user_cache_path("voiceqa") / f"{Path(encoder.model).name}-{key}.onnx"
        self._session: InferenceSession | None = None
        if os.path.exists(self.path):  # noqa: PTH110 (`Path.exists` may raise before Python 3.14)
            threading.Thread(target=self._preload_session).start()
        else:
            self._get_session()  # a download error ends the run before any audio is read

    def __call__(self, *inputs: Float32Array) -> list[Float32Array]:
        session = self._get_session()
        input_names = [node.name for node in session.get_inputs()]
        return session.run(None, dict(zip(input_names, inputs, strict=True)))

    def _preload_session(self) -> None:
        # On an error, `_get_session` tries again, and raises it in the caller's thread.
        with _session_lock, suppress(Exception):
            self._session = self._session or self._open_session()

    def _get_session(self) -> InferenceSession:
        if self._session is None:
            with _session_lock:
                self._session = self._session or self._open_or_build_session()
        return self._session

    def _open_or_build_session(self) -> InferenceSession:
        try:
            if self.path.exists():
                try:
                    return self._open_session()
                except CORRUPT_MODEL_ERRORS:
                    self.path.unlink(missing_ok=True)
            _build_model_file(self.feature_type, self.encoder, self.path)
            return self._open_session()
        except OSError as error:
            raise VoiceqaError(
                f"the cache directory {self.path.parent} can't be written ({error.strerror}); "
                f"the encoder {self.encoder.model} must be stored there"
            ) from error

    def _open_session(self) -> InferenceSession:
        return InferenceSession(self.path, create_session_options(self.thread_count), PROVIDERS)


def _build_model_file(feature_type: str, encoder: EncoderConfig, path: Path) -> None:
    # Imported here, since only a first use needs them.
    from filelock import FileLock

    from voiceqa.encoders.onnx.prebuilt import bind_weights, has_prebuilt_graph

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if path.exists():  # another process built it while this one waited for the lock
            return
        remove_stale_temp_files(path.parent)
        with atomic_write(path) as temp_path:
            if has_prebuilt_graph(feature_type, encoder):
                bind_weights(encoder, temp_path)
            else:
                _export_model_file(feature_type, encoder, temp_path)


def _export_model_file(feature_type: str, encoder: EncoderConfig, path: Path) -> None:
    from voiceqa.encoders.checkpoints import find_snapshot

    require_recipes_extra(f"preparing these layers of {encoder.model}")
    find_snapshot(feature_type, encoder)  # report a download error before the slow imports
    log.info("Preparing %s for the CPU, once, in %s", encoder.model, path.parent)
    from voiceqa.encoders.onnx.export import export_encoder, quantise_int8

    model = export_encoder(feature_type, encoder)
    path.write_bytes((quantise_int8(model) if encoder.int8 else model).SerializeToString())
