"""Turn tables into plain grids, or into blocks where they only lay out the page."""

from turbohtml import Element, Text

from larbinpack.extract.content.document import shows_something

_BLOCKS = ("h1", "h2", "h3", "h4", "h5", "h6", "pre", "table")
_PARTS = ("caption", "thead", "tbody", "tfoot", "tr", "th", "td")
_LONGEST_CELL = 1000
_LONGEST_REPEATED = 100
_MAX_GROWTH = 8  # spans and padding may multiply a table's cells by this much


def rewrite_tables(root: Element) -> None:
    for table in list(root.iter_elements("table")):
        parts = _children(table)
        rows = [row for part in parts for row in ([part] if part.tag == "tr" else _children(part))]
        grid = {row: _children(row) for row in rows if row.tag == "tr"}
        if _is_layout(table, grid) or not _fill_spans(grid):
            for element in (table, *parts, *grid, *(cell for cells in grid.values() for cell in cells)):
                element.tag = "div"
            continue
        for header in (cell for cells in grid.values() for cell in cells if cell.tag == "th"):
            for block in list(
                header.iter_elements(("div", "p"))
            ):  # the renderer would write the table as HTML
                block.tag = "span"
                block.append(Text(" "))
        for caption in parts:
            if caption.tag == "caption":
                caption.tag = "p"
                table.insert_before(caption)


def _children(element: Element) -> list[Element]:
    return [child for child in element.children if isinstance(child, Element) and child.tag in _PARTS]


def _is_layout(table: Element, grid: dict[Element, list[Element]]) -> bool:
    """A cell of a text table is one line, so a table that holds blocks is read as layout."""
    if table.attr("role") == "presentation" or next(table.iter_elements(_BLOCKS), None):
        return True
    cells = [cell for row in grid.values() for cell in row]
    if any(cell.tag == "th" for cell in cells):
        return False
    filled = list(filter(shows_something, cells))
    return len(filled) <= 1 or any(len(cell.text) > _LONGEST_CELL for cell in filled)


def _fill_spans(grid: dict[Element, list[Element]]) -> bool:
    """Give each row a cell for each column. Return False, with nothing added, if that takes too many."""
    spare = _MAX_GROWTH * sum(map(len, grid.values())) + 100
    below: dict[int, tuple[int, str]] = {}  # for each column, the last row that a cell covers, and its text
    fillers: list[tuple[Element, int, str]] = []
    widths: dict[Element, int] = {}
    width = 0
    for y, (row, cells) in enumerate(grid.items()):
        x = 0
        for cell in (*cells, None):
            while below.get(x, (-1, ""))[0] >= y:
                fillers.append((row, x, below[x][1]))
                x += 1
            if cell is None:
                break
            columns, rows = _span(cell, "colspan"), _span(cell, "rowspan")
            if len(fillers) + columns > spare:
                return False
            if rows > 1:
                text = " ".join(cell.text.split())
                is_repeatable = len(text) <= _LONGEST_REPEATED and not cell.select_one("sup, sub")
                below.update({x + n: (y + rows - 1, "") for n in range(columns)})
                below[x] = y + rows - 1, text if is_repeatable else ""
            fillers.extend((row, x + n, "") for n in range(1, columns))
            x += columns
        widths[row], width = x, max(width, x)
        if max(len(fillers), width * (y + 1)) > spare:
            return False
    # The renderer would write a table with a short row as HTML.
    fillers += [(row, x, "") for row, end in widths.items() if end for x in range(end, width)]
    _insert(grid, fillers)
    return True


def _span(cell: Element, attribute: str) -> int:
    value = (cell.attr(attribute) or "").strip()
    return max(1, int(value)) if value.isdecimal() and len(value) < 5 else 1


def _insert(grid: dict[Element, list[Element]], fillers: list[tuple[Element, int, str]]) -> None:
    added: dict[Element, dict[int, str]] = {}
    for row, x, text in fillers:
        added.setdefault(row, {})[x] = text
    for row, cells in grid.items():
        for cell in cells:
            cell.attrs.pop("colspan", None)
            cell.attrs.pop("rowspan", None)
        if texts := added.get(row):
            own = iter(cells)
            for x in range(len(cells) + len(texts)):
                if x in texts:
                    cell = Element(cells[0].tag if cells else "td")
                    cell.text = texts[x]
                else:
                    cell = next(own)
                row.append(cell)
