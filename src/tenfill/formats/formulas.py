"""Formulas whose result a workbook does not store. Programs write them, and they would pass for holes."""

import io
import re
import zipfile
from xml.etree import ElementTree

_FORMULA_CELL = re.compile(
    rb'<(?:\w+:)?c (?P<tag>[^>]*?\br="(?P<column>[A-Z]+)(?P<row>\d+)"[^>]*)>'
    rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v>(?P<result>[^<]*))?"
)
_ODS_CELL = re.compile(rb"<table:table-cell [^>]*table:formula=[^>]*>")


def uncomputed(data: bytes, sheet: str) -> dict[int, str]:
    """The address of such a formula in each row of a sheet that has one. Row 0 stands for an unknown row."""
    if not data.startswith(b"PK"):
        return {}
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "content.xml" in archive.namelist():
        tags = _ODS_CELL.findall(archive.read("content.xml"))
        are_stored = all(re.search(rb"office:(\w+-)?value=|value-type=.string", tag) for tag in tags)
        return {} if are_stored else {0: "one"}
    try:
        book = archive.read("xl/workbook.xml")
        entry = next(
            s for s in ElementTree.fromstring(book).iterfind(".//{*}sheet") if s.get("name") == sheet
        )
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        text = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (KeyError, StopIteration, ElementTree.ParseError):
        return {}
    cells = list(_FORMULA_CELL.finditer(text)) if re.search(rb"[<:]f[ >/]", text) else []
    # XlsxWriter stores 0 for every result, and asks for them all to be computed on opening.
    if b'fullCalcOnLoad="1"' not in book or any(cell["result"] != b"0" for cell in cells):
        cells = [cell for cell in cells if not cell["result"] and b't="str"' not in cell["tag"]]
    return {int(cell["row"]): (cell["column"] + cell["row"]).decode() for cell in reversed(cells)}
