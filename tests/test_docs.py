"""Every relative link in the Markdown files leads to a file, and every anchor to a heading."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from helpers import REPO
from markdown_it import MarkdownIt

PAGES = sorted([*REPO.glob("*.md"), *REPO.glob("docs/**/*.md")])


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link and image."""
    for block in blocks(page):
        for token in block.children or ():
            if token.type in ("link_open", "image"):
                url = urlsplit(token.attrs.get("href", token.attrs.get("src")))
                if not url.scheme:
                    file = page.parent / unquote(url.path) if url.path else page
                    yield file.resolve(), unquote(url.fragment)


def anchors(page):
    """The headings, named as GitHub names them."""
    tokens = blocks(page)
    headings = [tokens[i + 1].content for i, x in enumerate(tokens) if x.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", x.lower()).replace(" ", "-") for x in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        if anchor:
            assert anchor in anchors(file)


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(REPO / "README.md")}
    assert {page.resolve() for page in REPO.glob("docs/**/*.md")} <= listed
