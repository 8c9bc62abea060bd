"""What is too large to read. Each limit is checked before the memory is spent."""

from gatekeeper.core.errors import InputError

BYTES = 2 * 1024**3  # once unpacked
ROWS = 20_000_000
COLUMNS = 2_000
CELLS = 250_000_000
CELL_LENGTH = 100_000
ROW_LENGTH = 2_000_000
# A real table unpacks to 5 to 50 times its size. A small file may unpack as far as it likes.
PACKING_RATIO = 200
SMALL_BYTES = 32 * 1024**2


def exceeded(limit: int, what: str) -> InputError:
    return InputError(
        f"The data exceed the limit of {limit:,} {what}.",
        "Export only the rows and columns that the recipient needs.",
    )


def check_shape(rows: int, columns: int) -> None:
    if rows > ROWS:
        raise exceeded(ROWS, "rows")
    if columns > COLUMNS:
        raise exceeded(COLUMNS, "columns")
    if rows * columns > CELLS:
        raise exceeded(CELLS, "cells")


def check_cell(length: int) -> None:
    if length > CELL_LENGTH:
        raise exceeded(CELL_LENGTH, "characters in a cell")


def check_size(size: int, packed: int | None = None) -> None:
    if size > BYTES:
        raise exceeded(BYTES, "bytes")
    if packed is not None and size > max(SMALL_BYTES, PACKING_RATIO * packed):
        raise InputError(
            f"The file unpacks to over {PACKING_RATIO} times its size, which is the limit.",
            "If it is a real table, save it as an uncompressed CSV.",
        )
