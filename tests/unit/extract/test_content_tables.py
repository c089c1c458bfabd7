"""What is left of a table when the network doubts some of its cells."""

import numpy as np
import pytest

from larbinpack.extract.content import Content, selection

PROSE = "<p>" + "Green tea is steeped briefly, in water well below the boil. " * 30
CLASSES = "".join(f"<div class=part-{n}>Part {n} of the guide</div>" for n in range(12))  # so it is not plain


@pytest.fixture(autouse=True)
def doubt_capitals(monkeypatch):
    """The shipped weights may change, and their doubts with them."""
    judge = selection.Verdict

    def verdict(outline, tree, scores, *rest):
        return judge(outline, tree, np.array([-9 if text.isupper() else 9 for text in outline.texts]), *rest)

    monkeypatch.setattr(selection, "Verdict", verdict)


def markdown_with(cell):
    rows = f"<tr><th>Tea<th>Leaf<th>Land<tr><td>Sencha<td>{cell}<td>Japan<tr><td>Assam<td>black<td>India"
    return Content(f"<h1>Teas</h1>{CLASSES}{PROSE}<table>{rows}</table>", "https://site.test/").markdown


def test_a_kept_row_keeps_a_short_cell_that_is_made_of_blocks():
    assert "| Sencha | GREEN | Japan |" in markdown_with("<div><p>GREEN</p></div>")


@pytest.mark.parametrize("cell", ["<p>" + "BUY NOW " * 50, "<div class=share><p>SHARE<p>POST</div>"])
def test_a_cell_that_is_dropped_keeps_its_column(cell):
    assert "| Sencha |  | Japan |" in markdown_with(cell)


def test_a_row_that_lays_out_the_page_loses_its_menu():
    html = f"{CLASSES}<table><tr><td><p>MENU<td><h1>Teas</h1>{PROSE}<tr><td><p>The end</table>"
    assert "MENU" not in Content(html, "https://site.test/").markdown
