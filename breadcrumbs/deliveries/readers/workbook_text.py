"""Decodes a workbook's text, in which `_x000D_` stands for a character that XML cannot hold."""

from pathlib import Path
from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import escape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse


def load_workbook(path: Path | IO[bytes], *, read_only: bool, data_only: bool) -> Any:
    """Opens a workbook with the escapes in its text as they were written."""
    reader = _EscapeKeepingReader(path, read_only=read_only, data_only=data_only)
    reader.read()
    return reader.wb


class _EscapeKeepingReader(ExcelReader):
    """openpyxl's reader, with our decoding of shared strings."""

    def read_strings(self) -> None:
        # openpyxl drops every `x005F_`, after which an escaped `_x000D_` cannot be told from a carriage return.
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for _, node in iterparse(source):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


def unescape(text: str) -> str:
    """Replaces each escape with its character. Text with half of a surrogate pair is kept as written.

    >>> unescape("a_x000D_b _x005F_x000D_")
    'a\\rb _x000D_'
    """
    if "_x" not in text:
        return text
    try:
        return escape.unescape(text).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        return text
