"""Metadata, selectors and PDFs, from the command line to the feed."""

from tests.support.pdfs import pdf
from tests.support.web import Reply, page

PDF = {"Content-Type": "application/pdf"}


def test_metadata_selectors_and_pdfs(project, web):
    head = '<meta name=description content="Brass instruments">'
    web["/"] = page("Shop", "/manual.pdf", "/scan.pdf", head=head, text="<b class=price> $25 </b>")
    web["/manual.pdf"] = Reply(
        pdf(
            [(24, 700, "Manual"), (10, 660, "Tap the glass"), (10, 648, "gently, and"), (10, 636, "read it.")]
        ),
        headers=PDF,
    )
    web["/scan.pdf"] = Reply(pdf([]), headers=PDF)
    project.crawl(
        seeds=web.url(),
        fields="title,description,markdown",
        extract='{"price": ".price"}',
        documents="pdf",
        LARBIN_FAILURES="failures.jsonl",
    ).wait()
    shop, manual = project.items()
    assert (shop["description"], shop["price"]) == ("Brass instruments", "$25")
    assert manual == {
        "title": "Manual",
        "description": None,
        "markdown": "# Manual\n\nTap the glass gently, and read it.",
        "price": None,
    }
    (failure,) = project.items("failures.jsonl")
    assert (failure["url"], failure["reason"]) == (web.url("/scan.pdf"), "bad_document")
