"""Text files and office documents as pages."""

from tests.support import offices
from tests.support.web import Reply, page

LINES = ["Steep green tea for two minutes.", "Pour it before it turns bitter."]


def served(body, content_type):
    return Reply(body, headers={"Content-Type": content_type})


def test_office_documents_are_pages_and_a_broken_one_is_named(project, web):
    files = {f"/tea{ending}": make("Brewing", LINES) for ending, make in offices.MAKERS.items()}
    for (path, body), content_type in zip(files.items(), offices.TYPES.values(), strict=True):
        web[path] = served(body, content_type)
    web["/untyped.docx"] = served(offices.word("Brewing", LINES), "application/octet-stream")
    web["/cut.docx"] = served(files["/tea.docx"][:2000], offices.TYPES[".docx"])
    web["/"] = page("Home", *files, "/untyped.docx", "/cut.docx")
    values = {"fields": "url,text", "documents": "office", "LARBIN_DEDUP": "off"}
    project.crawl(seeds=web.url(), LARBIN_FAILURES="failed.jsonl", **values).wait()
    texts = {item["url"]: item["text"] for item in project.items()}
    for path in (*files, "/untyped.docx"):
        assert all(words in texts[web.url(path)] for words in ("Brewing", *LINES)), path
    failures = [(each["url"], each["reason"]) for each in project.items("failed.jsonl")]
    assert failures == [(web.url("/cut.docx"), "bad_document")]


def test_text_files_are_pages_but_the_source_of_a_page_is_not(project, web):
    web["/llms.txt"] = served("# Tea\n\n- [Guide](/guide.html)\n- [Notes](/notes.md)\n", "text/plain")
    web["/guide.html"] = page("Guide", "/_sources/guide.rst.txt", "/plain.txt", text=LINES[0])
    web["/_sources/guide.rst.txt"] = served(f"Guide\n=====\n\n{LINES[0]}", "text/plain")
    web["/notes.md"] = served(notes := f"# Notes\n\n{LINES[1]}\n", "text/markdown")
    web["/plain.txt"] = served("Just words.", "text/plain")
    project.crawl(seeds=web.url("/llms.txt"), fields="url,title,markdown").wait()
    items = {item["url"]: item for item in project.items()}
    assert set(items) == set(map(web.url, ("/llms.txt", "/guide.html", "/notes.md", "/plain.txt")))
    assert (items[web.url("/notes.md")]["title"], items[web.url("/notes.md")]["markdown"]) == ("Notes", notes)
