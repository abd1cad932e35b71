"""No cell of a CSV is a formula, wherever a spreadsheet takes cells to begin."""

import csv
import io
import re

from hypothesis import given
from hypothesis import strategies as st

from remit.projections.search.tables import _line

TEXT = st.text('=+-@;,"\t\r\n a', max_size=8)


@given(st.lists(TEXT | st.lists(TEXT), min_size=1, max_size=3))
def test_no_cell_is_a_formula_whichever_separator_is_chosen(values):
    line = _line(["first", *values])
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(line, newline=""), delimiter=separator):
            assert not [cell for cell in row if re.match(r" *[-=+@]", cell)]


def test_plain_text_and_amounts_are_left_alone():
    assert _line(["a-b; c", "-12.50", -3, None]) == "a-b; c,-12.50,-3,\r\n"
