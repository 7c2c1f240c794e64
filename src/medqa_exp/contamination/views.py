"""A text as its reader sees it: without markup, and without the replies between a user's turns.

Each view is searched as well as the text itself, so what is wrongly taken for markup loses no copy.
"""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ahocorasick_rs import BytesAhoCorasick, Implementation

from medqa_exp.contamination.records import MODELS, USERS

Edit = tuple[int, int, str]  # from where to where, and what stands there instead
_LAYERS = 4  # as in tags that were escaped twice, inside JSON
_REACH = 2**13  # characters from its markup that a copy may reach
_MARKUP = re.compile(
    r"""
      </?[A-Za-z][\w:-]*+(?:\s(?:="[^"<]*+"|[^<>])*+)?/?>  # "<5 mg or >10" is no tag
    | <!--[^<>]*+>
    | &(?:\#[0-9]{1,8}+;?|\#[xX][0-9A-Fa-f]{1,8}+;?|[A-Za-z][A-Za-z0-9]{1,31}+;|nbsp)
    | \\u[0-9A-Fa-f]{4}(?:\\u[0-9A-Fa-f]{4})*+ | \\[nrt"\\/]  # JSON's escapes
    | \\x[0-9a-f]{2} | \\'                                 # Python's
    | \]\(https?://[^\s()\[\]]*+\)                         # the address of a Markdown link
    | \u0120                                               # a space, in GPT-2's tokens
    """,
    re.VERBOSE,
)
_CAPTION = re.compile(r' (?:alt|content|value)="([^"]{50,}+)"')
_INLINE = re.compile(
    r"</?(a|abbr|b|code|del|em|font|i|ins|mark|small|span|strong|su[bp]|u|wbr)[\s/>]|<!--",
    re.IGNORECASE,
)


def _turn_of(speakers: Iterable[str]) -> str:
    """The pattern for what opens a turn in the common chat templates."""
    name = f"(?:{'|'.join(speakers)})"
    quote = r"""\\?["']"""
    return rf"""
          <\|im_start\|>{name}(?:<\|im_sep\|>)? | <\|start\|>{name}(?:<\|message\|>)?
        | <\|(?:start_header_id|header_start|start_of_role)\|>{name}<\|\w+\|>
        | <start_of_turn>{name} | <[|\uff5c]?{name}(?:_token)?[|\uff5c]?>
        | (?:^|\#\#\#\ ?|\\n|\b(?=(?-i:[A-Z]))){name}\**:      # but not "nervous system:"
        | (?:^|\#\#\#\ ?){name}$ | {name}\n\n                 # decoded without special tokens
        | (?:{quote}\}},\ ?\{{)?{quote}(?:role|from){quote}:\ ?{quote}{name}{quote},
          (?:\ ?{quote}(?:content|value){quote}:\ ?{quote})?  # a chat in a CSV or a damaged line
        | "?(?:\n|^|[,;\t]){name}[,;\t]"?                        # a table with a row a turn
    """


# Where the role follows the content, the end of one speaker's turn opens the other's.
_TURN = re.compile(
    rf"""
      (?P<reply>{_turn_of(MODELS)}
        | \[/INST\] | \#\#\#\ ?Response: | ["'],\ ?.role.:\ ?.user.\}})
    | {_turn_of(USERS)}
        | \[INST\] | \#\#\#\ ?Instruction: | .role.:\ ?.assistant.\}}\W+content.:\ ?["']
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
# That pattern takes several times as long as the search, so it is tried only round these.
_TURN_HINTS = BytesAhoCorasick(
    [
        case(name + sign).encode("ascii", "replace")
        for name in (*USERS, *MODELS, "inst", "instruction", "response")
        for sign in (*':>|]<*"\\,;\t\n', "\uff5c>", "',", "'}", "_token")
        for case in (str.lower, str.title, str.upper)
    ],
    implementation=Implementation.DFA,
)
_END_OF_TURN = re.compile(r"(?:<[|\uff5c][^\s<>]*+>(?:\s|\\n)*+)*+\Z")
_TURN_CHARS = 30  # that the pattern reaches on either side of its sign


@dataclass(frozen=True)
class View:
    text: str
    source: "View | None" = None  # what it was made from
    starts: tuple[int, ...] = (0,)  # of its stretches
    source_starts: tuple[int, ...] = (0,)  # of the same stretches

    def origin(self, place: int) -> int:
        """Map an offset in this view to one in the original text."""
        if self.source is None:
            return place
        stretch = bisect_right(self.starts, place) - 1
        return self.source.origin(self.source_starts[stretch] + place - self.starts[stretch])

    def part(self, start: int, end: int) -> "View":
        return View(self.text[start:end], self, (0,), (start,))

    def edited(self, edits: Iterable[Edit]) -> "View":
        parts, starts, source_starts, size = list[str](), [0], [0], 0
        for start, end, new in edits:
            parts += (self.text[source_starts[-1] : start], new)
            size += start - source_starts[-1] + len(new)
            starts.append(size)
            source_starts.append(end)
        parts.append(self.text[source_starts[-1] :])
        return View("".join(parts), self, tuple(starts), tuple(source_starts))


def other_views(text: str) -> Iterator[View]:
    """Yield the text without its markup, and without a chat's replies. Plain text has neither."""
    if "<" in text or "&" in text or "\\" in text or "]" in text or "\u0120" in text:  # for speed
        for start, end in _marked_up(text):
            yield from _without_markup(View(text).part(start, end))
    if replies := list(_replies(text)):
        asked = View(text).edited(replies)
        yield asked
        yield from _without_markup(asked)


def _marked_up(text: str) -> Iterator[tuple[int, int]]:
    """The stretches round markup, so that one stray tag has no long text searched twice."""
    match = _MARKUP.search(text)
    while match:
        start, end = max(0, match.start() - _REACH), match.end() + _REACH
        while (match := _MARKUP.search(text, end)) and match.start() < end + _REACH:
            end = match.end() + _REACH
        yield start, end + _REACH  # the search has skipped the last of its markup


def _without_markup(view: View) -> Iterator[View]:
    """Yield a view after each layer, since the next may take a question's own "<" for a tag."""
    for _ in range(_LAYERS):
        edits = [(*match.span(), _plain(match[0])) for match in _MARKUP.finditer(view.text)]
        if (plainer := view.edited(edits)).text == view.text:
            return
        view = plainer
        yield view


def _plain(markup: str) -> str:
    if markup.startswith("&"):
        return html.unescape(markup)
    if markup.startswith(("\\x", "\\'")):
        return markup.encode().decode("unicode_escape")
    if markup.startswith("\\"):
        return str(json.loads(f'"{markup}"'))
    if caption := _CAPTION.search(markup):
        return f" {caption[1]} "
    return "" if _INLINE.match(markup) else " "


def _replies(text: str) -> Iterator[Edit]:
    """Yield an edit that cuts each reply, from the end of a user's turn to the next."""
    place, asked, reply = 0, 0, None
    one_byte_each = text.encode("ascii", "replace")
    for _, start, end in _TURN_HINTS.find_matches_as_indexes(one_byte_each):
        first = max(place, start - _TURN_CHARS)
        if (turn := _TURN.search(text, first, end + _TURN_CHARS)) and turn.start() < end:
            place = turn.end()
            if turn["reply"]:
                reply = reply or turn
            elif reply:
                before = text[max(asked, reply.start() - 2 * _TURN_CHARS) : reply.start()]
                if words := _END_OF_TURN.sub("", before):  # or a system turn opens the text
                    yield reply.start() - len(before) + len(words), place, " "
                asked, reply = place, None
