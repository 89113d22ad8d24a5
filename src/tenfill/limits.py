"""The sizes past which a file or a result is refused. docs/files.md lists them."""

from tenfill.errors import LimitError

MAX_GRID_CELLS = 10**9
MAX_CELLS_IN_MEMORY = 10**8
MAX_DECLARED_LABELS = 2 * 10**6
MAX_QUANTITIES = 64
MAX_COLUMNS = 20_000
MAX_PADDED_CELLS = 5 * 10**7
MAX_SHEET_ROWS = 2**20 - 1
MAX_SHEET_COLUMNS = 2**14
MAX_SHEET_CELLS = 5 * 10**7

# Tables shrink by a factor of 3 to 30. A file that shrank far more is not one.
MAX_EXPANSION = 200
ALWAYS_UNPACKED = 2**27


def check_limit(count: int, limit: int, what: str, advice: str = "") -> None:
    """Refuse a `count` above `limit`. `what` is a phrase with {} for the count."""
    if count > limit:
        raise LimitError(f"{what.replace('{}', f'{count:,}')}; the limit is {limit:,}. {advice}".strip())


def check_expansion(unpacked: int, packed: int, name: str) -> None:
    """Refuse a compressed file that swells beyond all proportion."""
    if unpacked > max(ALWAYS_UNPACKED, MAX_EXPANSION * packed):
        raise LimitError(
            f"{name} unpacks to over {MAX_EXPANSION} times its size. Unpack it, or save it as CSV."
        )
