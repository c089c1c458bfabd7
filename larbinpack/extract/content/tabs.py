"""Put the label of each tab at the top of its panel: a row of labels says nothing once all panels show."""

from turbohtml import Element, Text

_PANELS = "[role=tabpanel], div.tabbed-block, div.tab-pane"
_LABELS = "[role=tab], label[for^=__tabbed], [data-toggle=tab], [data-bs-toggle=tab]"


def label_panels(root: Element) -> None:
    labels = root.select(_LABELS)
    if not labels:
        return
    panels = root.select(_PANELS)
    by_id = {name: label for label in labels if (name := label.attr("id"))}
    by_target = {name: label for label in labels if (name := _target(label))}
    by_order = _pair_in_order(labels, panels)
    used: set[Element] = set()
    for panel in panels:
        label = by_id.get(panel.attr("aria-labelledby") or "") or by_target.get(panel.attr("id") or "")
        label = label or by_order.get(panel)
        if label is None or label in used or label in panel.ancestors or not panel.text.strip():
            continue
        used.add(label)
        if words := " ".join(label.stripped_strings):
            strong = Element("strong", children=[Text(words)])
            panel.insert(0, Element("p", {"class": "tab-title"}, [strong]))
            label.extract()


def _target(label: Element) -> str:
    return label.attr("aria-controls") or (label.attr("href") or "").removeprefix("#")


def _pair_in_order(labels: list[Element], panels: list[Element]) -> dict[Element, Element]:
    """Without ids, a row of labels belongs to the panels that follow it, if they are as many."""
    rows: dict[Element, list[Element]] = {}
    for label in labels:
        if isinstance(row := label.parent, Element):
            rows.setdefault(row, []).append(label)
    groups: dict[object, list[Element]] = {}
    for panel in panels:
        groups.setdefault(panel.parent, []).append(panel)
    pairs: dict[Element, Element] = {}
    for row, tabs in rows.items():
        following = next((node for node in row.next_siblings if isinstance(node, Element)), None)
        group = groups.get(following) or groups.get(row.parent, [])
        if len(group) == len(tabs):
            pairs.update(zip(group, tabs, strict=True))
    return pairs
