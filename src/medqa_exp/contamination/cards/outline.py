"""A card as blocks of plain text, each with what stands over it. Markdown and HTML read alike."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from html.parser import HTMLParser

from markdown_it import MarkdownIt

_KINDS = {"p": "prose", "summary": "prose", "li": "item", "pre": "code", "td": "cell", "th": "cell"}
_KINDS |= {f"h{level}": "heading" for level in range(1, 7)}
_BREAKS = ("div", "ul", "ol", "table", "details", "blockquote")
_LABEL_LEVEL = 7  # of a few words on a line of their own, as in **Training data**
_SENTENCE_END = re.compile(
    r"(?<!\bal\.)(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.)(?<=[.;!?])\s+(?=\D)|\n(?=[^\n:.,]{1,30}: )"
)


@dataclass(eq=False)
class Block:
    kind: str  # "heading", "prose", "item", "cell" or "code"
    headings: list[str]  # nearest first, without the title
    parents: list["Block"]  # the list items that hold it, nearest first
    text: str = ""
    table: list[list["Block"]] = field(default_factory=list)  # of a cell: all the rows

    @cached_property
    def sentences(self) -> list[str]:
        return [" ".join(x.split()) for x in _SENTENCE_END.split(self.text.strip())]


def outline(markdown: str) -> tuple[str, list[Block]]:
    """Return the card's title and its blocks."""
    parser = _Parser()
    parser.feed(MarkdownIt("commonmark").enable("table").render(markdown))
    parser.close()
    return parser.title, [block for block in parser.blocks if block.text.strip()]


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.blocks = "", list[Block]()
        self._headings, self._items = dict[int, str](), list[Block]()
        self._table: list[list[Block]] = []
        self._open: Block | None = None
        self._linked = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self._table = []
        if tag == "tr":
            self._table.append([])
        elif tag == "br":
            self.handle_data("\n")
        elif tag == "a":  # its text may be no more than "here"
            found = re.search(r"/datasets/(?:[^/]+/)?([^/?#]+)", dict(attrs).get("href") or "")
            self._linked = found[1] if found else ""
        elif tag in _BREAKS:
            self._open = None
        elif tag in _KINDS and not (tag == "p" and self._open and self._open.kind != "prose"):
            self._begin(_KINDS[tag])

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._linked:
            self.handle_data(f" ({self._linked})")
        elif tag == "li":
            self._items = self._items[:-1]
        if tag in _KINDS and self._open:
            self._note_heading(tag, self._open)
            self._open = None

    def handle_data(self, data: str) -> None:
        if self._open or data.strip():
            (self._open or self._begin("prose")).text += data

    def _begin(self, kind: str) -> Block:
        self._open = block = Block(kind, [*self._headings.values()][::-1], self._items[::-1])
        self.blocks.append(block)
        if kind == "item":
            self._items.append(block)
        elif kind == "cell" and self._table:
            block.table = self._table
            self._table[-1].append(block)
        return block

    def _note_heading(self, tag: str, block: Block) -> None:
        text = " ".join(block.text.split())
        is_label = block.kind == "prose" and len(text.split()) <= 4 and text[-1:] not in ".!?"
        if block.kind != "heading" and not is_label:
            return
        level = int(tag[1]) if block.kind == "heading" else _LABEL_LEVEL
        self._headings = {n: x for n, x in self._headings.items() if n < level}
        block.headings = [*self._headings.values()][::-1]
        # The title names the model ("A fine-tuned X"), and says nothing of the text below it.
        if level == 1 and not self.title and not re.fullmatch(r"(\w+ )?data(sets?)?", text.lower()):
            self.title = text
        else:
            self._headings[level] = text
