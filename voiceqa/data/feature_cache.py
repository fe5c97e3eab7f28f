"""Kaldi ark files, and a cache of matrices stored as <directory>/<shard>.{ark,scp}.

This is the only module that imports kaldiio, whose licence is restrictive.
"""

import struct
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import kaldiio
import numpy as np
from kaldiio.matio import read_matrix_or_vector
from numpy.typing import NDArray

from voiceqa.data.kaldi_text import format_pairs, read_pairs
from voiceqa.errors import VoiceqaError
from voiceqa.files import atomic_write, hash_values, write_text, write_versioned_json

# 8-bit quantisation per column: Whisper's outliers would dominate a range for the whole matrix.
_PER_COLUMN_COMPRESSION = 2
_COMPRESSED_HEADER = b"\0BCM "
FORMAT_VERSION = 1


type Matrix = NDArray[np.float32]
type RowSelector = Callable[[int], slice]  # maps a matrix's row count to the rows to read


def write_ark(path: Path, matrices: Mapping[str, Matrix], *, compress: bool) -> dict[str, int]:
    """Write an ark file atomically, and return the byte offset of each matrix by its key."""
    offsets = {}
    method = _PER_COLUMN_COMPRESSION if compress else None
    with atomic_write(path) as temp_path, temp_path.open("wb") as file:
        for key, matrix in matrices.items():
            offsets[key] = file.tell() + len(key.encode()) + 1
            kaldiio.save_ark(file, {key: matrix}, compression_method=method)
    return offsets


def read_matrix(path: Path, offset: int, select_rows: RowSelector = slice) -> Matrix:
    """Read the selected rows of the matrix at a byte offset of an ark file.

    kaldiio's general loaders are avoided, since they also unpickle data and run commands.
    """
    with path.open("rb") as file:
        try:
            file.seek(offset)
            if file.read(len(_COMPRESSED_HEADER)) == _COMPRESSED_HEADER:
                return _decompress(file, select_rows)
            file.seek(offset)
            matrix = read_matrix_or_vector(file)
            return matrix[select_rows(len(matrix))].astype(np.float32)
        except (AssertionError, ValueError, struct.error) as error:
            raise VoiceqaError(f"{path} is damaged; delete it and run stage 3 again") from error


def _decompress(file: BinaryIO, select_rows: RowSelector) -> Matrix:
    """Decode a Kaldi compressed matrix. kaldiio's slower decoder would take half of each epoch."""
    minimum, value_range, row_count, column_count = struct.unpack("<ffii", file.read(16))
    quantiles = np.frombuffer(file.read(8 * column_count), "<u2").reshape(column_count, 4)
    p0, p25, p75, p100 = minimum + quantiles.T.astype(np.float32, "C") * (value_range / 65535)
    # Transpose the uint8 codes; otherwise training would copy the floats twice in each step.
    flat_codes = np.frombuffer(file.read(row_count * column_count), np.uint8)
    codes = flat_codes.reshape(column_count, row_count).T[select_rows(row_count)].copy()
    # Each column's mapping is piecewise linear, with knots at the codes 64 and 192.
    low_slope = (p25 - p0) / 64
    middle_slope = (p75 - p25) / 128
    high_slope = (p100 - p75) / 63
    values = codes * middle_slope
    values += p25 - 64 * middle_slope
    # Multiplying by a mask is faster than np.clip on uint8.
    values += (64 - codes) * (codes < 64) * (middle_slope - low_slope)
    values += (codes - 192) * (codes > 192) * (high_slope - middle_slope)
    return values


class ArkCache:
    """Matrices by key in a directory of shards, with `settings` in ../settings.json."""

    def __init__(self, directory: Path, settings: dict[str, Any], *, compress: bool) -> None:
        self.directory = directory
        self.settings = settings
        self.compress = compress

    @cached_property
    def locations(self) -> dict[str, tuple[Path, int]]:
        """Each key's ark and byte offset. The ark is the scp's sibling, so the cache can move."""
        return {
            key: (ark, int(location.rpartition(":")[2]))
            for scp in sorted(self.directory.glob("*.scp"))
            if (ark := scp.with_suffix(".ark")).exists()
            for key, location in read_pairs(scp).items()
        }

    def write_shard(self, matrices: Mapping[str, Matrix], prefix: str = "") -> None:
        """Store matrices as a new shard, whose file names start with `prefix`."""
        if not (settings_path := self.directory.parent / "settings.json").exists():
            write_versioned_json(settings_path, FORMAT_VERSION, self.settings)
        ark = self.directory / f"{prefix}{hash_values(list(matrices))}.ark"
        offsets = write_ark(ark, matrices, compress=self.compress)
        scp_entries = {key: f"{ark}:{offset}" for key, offset in offsets.items()}
        # Written last: a shard without an scp is ignored.
        write_text(ark.with_suffix(".scp"), format_pairs(scp_entries))
        self.locations |= {key: (ark, offset) for key, offset in offsets.items()}

    def read(self, key: str, select_rows: RowSelector = slice) -> Matrix:
        """Read the matrix of a key, or some of its rows."""
        return read_matrix(*self.locations[key], select_rows)
