"""Cells as Excel shows them, and small workbooks that would cost much."""

import io
import tracemalloc
import zipfile
from datetime import date, datetime, time

import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from qaeval.engine.data.formats.columns import Schema
from qaeval.engine.data.formats.file import FileRows
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.utils.errors import InputError
from support.forms import HEADER, workbook

DAY = date(2021, 3, 4)
SHOWN = [
    (DAY, "yyyy-mm-dd", "2021-03-04"),
    (DAY, r"dd\.mm\.yy;@", "04.03.21"),
    (DAY, "[$-409]dddd, mmmm d, yyyy", "Thursday, March 4, 2021"),
    (datetime(2021, 3, 4, 15, 7, 9), "YYYY-MM-DD HH:MM:SS", "2021-03-04 15:07:09"),
    (time(15, 7), "h:mm AM/PM", "3:07 PM"),
    (time(0, 7, 9), "mm:ss", "07:09"),
    (1250, '"$"#,##0', "$1,250"),
    (-5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "($5.00)"),
    (-5, "$0", "-$5"),
    (12.5, r"0.00\ [$€-407]", "12.50 €"),
    (50, '_("$"* #,##0.00_)', "$50.00"),
    (2.5, '0.0## "kg"', "2.5 kg"),
]


def answers(tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    return [q.answers for q in load_data(DataRequest([tmp_path / "mine"])).sets[0].questions()]


def one_cell(value, style="General", context="This."):
    return workbook([HEADER, [1, "What?", context, value]], formats=[("D2", style)])


def edited(content, old, new):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return packed.getvalue()


def test_dates_and_amounts_are_read_as_excel_shows_them(tmp_path):
    rows = [HEADER, *([n, "What?", "This.", value] for n, (value, _, _) in enumerate(SHOWN))]
    content = workbook(rows, formats=[(f"D{n + 2}", style) for n, (_, style, _) in enumerate(SHOWN)])
    assert answers(tmp_path, content) == [(text,) for _, _, text in SHOWN]


@pytest.mark.parametrize("written", ["3/4/2021", "04.03.2021", "March 4, 2021"])
def test_a_date_that_each_region_shows_in_its_own_way_is_spelled_as_in_its_context(tmp_path, written):
    assert answers(tmp_path, one_cell(DAY, "mm-dd-yy", f"It opened on {written}.")) == [(written,)]


@pytest.mark.parametrize(
    ("value", "style"),
    [(DAY, "mm-dd-yy"), (DAY, "[$-407]d. mmmm"), (0.5, "# ?/?"), (1500, "0.00E+00"), (1.5, "[h]:mm")],
)
def test_a_cell_whose_text_is_not_sure_is_refused(tmp_path, value, style):
    with pytest.raises(InputError, match=r"row 2: the answer .*Format the column as text"):
        answers(tmp_path, one_cell(value, style))


def test_shared_strings_as_excel_writes_them(tmp_path):
    part = b'<Override PartName="/xl/texts.xml" ContentType="%s"/></Types>' % SHARED_STRINGS.encode()
    content = edited(edited(one_cell(1), b'r="D2" t="n"', b'r="D2" t="s"'), b"</Types>", part)
    with zipfile.ZipFile(packed := io.BytesIO(content), "a") as archive:
        texts = "<si><t>x</t></si><si><r><t>São </t></r><r><rPr><b/></rPr><t>Paulo</t></r></si>"
        archive.writestr("xl/texts.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{texts}</sst>')
    assert answers(tmp_path, packed.getvalue()) == [("São Paulo",)]


def test_a_formula_counts_as_its_stored_value(tmp_path):
    def stored(kind, value):
        content = edited(
            one_cell("=A1"), b'<c r="D2"><f>A1</f><v />', b'<c r="D2" t="%s"><f>A1</f><v>%s</v>' % (kind, value)
        )
        return answers(tmp_path, content)

    assert [stored(b"str", b"Lyon"), stored(b"n", b"7"), stored(b"str", b"")] == [[("Lyon",)], [("7",)], [()]]
    with pytest.raises(InputError, match="D2 is a formula with no stored value"):
        stored(b"n", b"0")


def test_empty_cells_cost_no_memory(tmp_path):
    long_row = edited(one_cell("x"), b"</sheetData>", b"<row>" + b"<c/>" * 10**6 + b"</row></sheetData>")
    (path := tmp_path / "far").write_bytes(edited(one_cell("x"), b"</row>", b'<c r="XFD1"/></row>'))
    assert [len(row.values) for row in FileRows(path, Schema()).rows()] == [4]
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="a row has over 16,384 cells"):
            answers(tmp_path, long_row)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
