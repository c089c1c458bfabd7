"""A page's main content, as text and as Markdown.

`document` parses the page. Unless `manuals` knows its kind, `selection` finds its content: it reads an
`outline`, has the `network` score each run of text by its `features`, and prunes the tree. `tidy` rewrites
what would lose its meaning, and `render` writes the result.
"""

from larbinpack.extract.content.content import Content, check_selector

__all__ = ["Content", "check_selector"]
