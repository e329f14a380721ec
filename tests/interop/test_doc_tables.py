import pytest

from tests.support.op_tables import DOCS, TABLES, current_page


@pytest.mark.parametrize("page", TABLES)
def test_the_table_is_current(page):
    assert (DOCS / page).read_text("utf-8") == current_page(page), "run `python -m tests.support.op_tables`"
