"""Working arrays that move to a temporary file when they are large."""

import tempfile

import numpy as np

from brainlm.data.run import Matrix

IN_MEMORY_BYTES = 2**29


def scratch_matrix(n_rows: int, n_columns: int, n_alike: int = 1) -> Matrix:
    """A zeroed float32 (n_rows, n_columns) array, to be used in batches of columns.

    It is kept in the system's temporary folder if `n_alike` such arrays would not fit in `IN_MEMORY_BYTES`.
    The file has no name, so it goes when the array does, or when the process is killed.
    """
    if 4 * n_rows * n_columns * n_alike <= IN_MEMORY_BYTES:
        return np.zeros((n_rows, n_columns), dtype=np.float32)
    import h5py

    file = h5py.File(tempfile.TemporaryFile(), "w")  # noqa: SIM115 - the array keeps its file open
    chunks = (min(n_rows, 512), min(n_columns, 256))
    return file.create_dataset("values", (n_rows, n_columns), dtype=np.float32, chunks=chunks)
