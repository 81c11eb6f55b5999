"""How much a file may hold. Files are read whole, so these bound memory and time."""

from svmqp.errors import TooLargeError

BYTES = 256 * 2**20  # after unpacking
WORKBOOK_BYTES = 128 * 2**20  # after unpacking; a workbook's XML is far slower to read than text
LINES = 5_000_000
CELLS = 50_000_000
COLUMNS = 100_000
LINE_LENGTH = 4_000_000  # in a table
LIBSVM_INDEX = 2_000_000


def enforce(count: int, limit: int, what: str) -> None:
    """Refuse a file that has more than `limit` of `what`."""
    if count > limit:
        raise TooLargeError(
            f"The file has more than {limit:,} {what}, which is the limit. "
            "Save a part of it, or load it yourself and pass the arrays to SVM."
        )
