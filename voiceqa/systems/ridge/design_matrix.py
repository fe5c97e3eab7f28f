"""Out-of-core products of one task's design matrix, whose rows are read in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.features import TaskFeatures
from voiceqa.systems.ridge.kernel_ridge import IndexArray
from voiceqa.systems.ridge.model import Standardiser

BATCH_ROWS = 256
PANEL_ROWS = 2048  # held in memory while `compute_kernel` reads all the earlier rows again


class PackedKernel:
    """A symmetric float32 matrix in packed storage: only its lower triangle, row by row."""

    def __init__(self, row_count: int, values: FloatArray | None = None) -> None:
        self._row_offsets = np.arange(row_count + 1).cumsum()
        self.values = np.empty(self._row_offsets[-1], np.float32) if values is None else values

    def write_row(self, row: int, values: FloatArray) -> None:
        """Store `values[: row + 1]`, the part of the row that lies in the lower triangle."""
        self.values[self._row_offsets[row] : self._row_offsets[row + 1]] = values[: row + 1]

    def get_entries(self, row: int, columns: IndexArray) -> FloatArray:
        """Return the [len(columns)] entries of `row`. All indices must be non-negative."""
        return self.values[self._row_offsets[np.maximum(row, columns)] + np.minimum(row, columns)]


@dataclass(frozen=True)
class DesignMatrix:
    """The standardised features of `views`, followed by `imputed_row`, times `column_scales`."""

    views: Sequence[TaskFeatures]
    imputed_row: FloatArray  # [features], standardised
    standardiser: Standardiser
    column_scales: FloatArray  # [features]

    @property
    def row_count(self) -> int:
        return len(self.views) + 1

    def compute_mean_squares(self) -> FloatArray:
        """Compute the [rows] mean squares of the standardised features, without `column_scales`."""
        vectors = map(self._read_standardised_row, range(self.row_count))
        return np.array([vector @ vector / len(vector) for vector in vectors])

    def compute_kernel(self) -> PackedKernel:
        """Compute X @ X.T."""
        kernel = PackedKernel(self.row_count)
        for panel_rows, panel in self._iter_batches(self.row_count, PANEL_ROWS):
            products = np.empty((len(panel), panel_rows.stop), np.float32)
            products[:, panel_rows] = panel @ panel.T
            for rows, batch in self._iter_batches(panel_rows.start, BATCH_ROWS):
                products[:, rows] = panel @ batch.T
            for row, values in enumerate(products, panel_rows.start):
                kernel.write_row(row, values)
        return kernel

    def multiply(self, weights: FloatArray) -> FloatArray:
        """Compute X @ weights, from [features, scales] to [rows, scales]."""
        batches = self._iter_batches(self.row_count, BATCH_ROWS)
        return np.vstack([batch @ weights for _, batch in batches])

    def multiply_transposed(self, coef: FloatArray) -> FloatArray:
        """Compute X.T @ coef, from [rows, scales] to [features, scales]."""
        product = np.zeros((len(self.column_scales), coef.shape[1]))
        for rows, batch in self._iter_batches(self.row_count, BATCH_ROWS):
            product += batch.T @ coef[rows].astype(np.float32)
        return product

    def _iter_batches(self, row_count: int, batch_size: int) -> Iterator[tuple[slice, FloatArray]]:
        """Yield the first `row_count` rows in batches. Each batch overwrites the previous one."""
        buffer = np.empty((min(batch_size, row_count), len(self.column_scales)), np.float32)
        for start in range(0, row_count, batch_size):
            batch = buffer[: row_count - start]
            for row, vector in enumerate(batch, start):
                np.multiply(self._read_standardised_row(row), self.column_scales, out=vector)
            yield slice(start, start + len(batch)), batch

    def _read_standardised_row(self, row: int) -> FloatArray:
        if row == len(self.views):
            return self.imputed_row
        return self.standardiser(self.views[row].vector)


def fit_standardiser(views: Sequence[TaskFeatures]) -> Standardiser:
    """Compute each feature's mean and std in one pass, with float64 sums."""
    sums, square_sums = np.zeros((2, len(views[0].vector)))
    for view in views:
        vector = view.vector.astype(float)
        sums += vector
        square_sums += vector**2
    mean = sums / len(views)
    std = np.sqrt((square_sums / len(views) - mean**2).clip(0))
    return Standardiser(mean.astype(np.float32), std.astype(np.float32) + 1e-4)
