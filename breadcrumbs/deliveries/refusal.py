"""Says why a whole delivery cannot be read, and the limits past which it is not tried."""

from breadcrumbs.errors import BreadcrumbsError

MAX_FILE_BYTES = 200 * 2**30
MAX_WORKBOOK_BYTES = 4 * 2**30  # unpacked
MAX_SHEET_ROWS = 2**20  # Excel's own
MAX_MERGED_CELLS = 10_000_000  # an erasure's copy of the sheet has each of them in memory
MAX_ZIP_BYTES = 32 * 2**30  # unpacked
MAX_ZIP_GROWTH, SMALL_ZIP_BYTES = 200, 64 * 2**20  # times its own size, unless it unpacks to little
MAX_ZIP_FILES = 10_000
MAX_HELD_MEMBER_BYTES = 2**30  # a Parquet file or a workbook in a zip, which is read into memory
MAX_RECORD_BYTES = 4 * 2**20
MAX_FILE_COLUMNS = 4000
MAX_BROKEN_RECORDS = 200_000  # with the wrong number of fields; past this the file has another layout
HEADER_SEARCH_ROWS = 100


class Refusal(BreadcrumbsError):
    """Why a whole delivery cannot be loaded. It goes into the ledger for good, so it must not quote a record."""


def damaged(error: Exception) -> Refusal:
    """Makes a refusal of a format library's error, without its words, which may quote the file."""
    return Refusal(f"it is damaged, cut short or not what its name says ({type(error).__name__})")


def too_long() -> Refusal:
    return Refusal(f"a record is longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB")
