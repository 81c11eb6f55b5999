"""The named arrays in a MATLAB or NumPy file. Nothing in them is unpickled or run."""

import io
import struct
import warnings
import zlib
from typing import Any

import numpy as np

from svmqp.errors import DataError, SVMQPError
from svmqp.reading.tables import limits, source

Variables = dict[str, Any]
"""Arrays and sparse matrices by name. None stands for an array of Python objects, which is never loaded."""

_NPY = b"\x93NUMPY"
_MAT_HEADER, _MAT_TAG = 128, 8  # bytes of a MAT-file's header, and before each of its variables
_MAT_MARKS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">", b"\x00\x02IM": "<"}  # the version and byte order end the header
_MAT_COMPRESSED = 15  # the type in the tag of a variable that zlib has packed


def holds_variables(data: bytes) -> bool:
    """Say whether the content is a .mat, .npz or .npy file."""
    return _byte_order(data) is not None or data.startswith(_NPY) or source.is_npz(data)


def load_variables(data: bytes) -> Variables:
    """Return the file's variables. The one array of a .npy file is called X."""
    is_matlab = _byte_order(data) is not None
    try:
        return _load_matlab(data) if is_matlab else _load_numpy(data)
    except SVMQPError:
        raise
    except NotImplementedError:
        raise DataError("This is a MATLAB 7.3 file, which is not read. Save it again with save(..., '-v7').") from None
    except Exception as error:  # both libraries pass on whatever a damaged file makes them raise
        kind = "MATLAB" if is_matlab else "NumPy"
        raise DataError(f"The {kind} file cannot be read ({error}). Download or save it again.") from error


def _byte_order(data: bytes) -> str | None:
    is_text_first = b"\x00" not in data[:4]  # as the format demands, and as UTF-16 is not
    return _MAT_MARKS.get(data[_MAT_HEADER - 4 : _MAT_HEADER]) if is_text_first else None


def _load_numpy(data: bytes) -> Variables:
    if data.startswith(_NPY):
        return {"X": np.load(io.BytesIO(data), allow_pickle=False)}
    variables: Variables = {}
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables[name] = np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                variables[name] = None
    return variables


def _load_matlab(data: bytes) -> Variables:
    from scipy.io import loadmat

    _enforce_unpacked_size(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Unreadable variable|Duplicate variable")
        found = loadmat(io.BytesIO(data), spmatrix=False)
    return {name: value for name, value in found.items() if not name.startswith("__")}


def _enforce_unpacked_size(data: bytes) -> None:
    """Measure the compressed variables first, since loadmat unpacks them with no limit."""
    position, total = _MAT_HEADER, 0
    while position + _MAT_TAG <= len(data):
        kind, size = struct.unpack_from(f"{_byte_order(data)}II", data, position)
        position += _MAT_TAG + size
        if kind == _MAT_COMPRESSED:
            total += len(zlib.decompressobj().decompress(data[position - size : position], limits.BYTES + 1 - total))
            limits.enforce(total, limits.BYTES, "bytes once unpacked")
