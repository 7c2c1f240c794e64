"""Taking Markdown, LaTeX, JSON and tags off a reply, and off its options in the same way."""

import re
import unicodedata

from medqa_exp.reading.words import pattern

BOX = "☐"  # stands where \boxed{ did
NOTHING = "∅"  # stands for the empty value of a JSON field
_FINAL = "\nFinal answer: "

_REWRITES = [
    (re.compile(markup, re.IGNORECASE), replacement)
    for markup, replacement in (
        (r"\x1b\[[\d;?]{0,20}[a-z]|\x00", ""),  # as a terminal or an export leaves them
        (r"~~[^~\n]{1,200}~~|[\ue000-\uf8ff\u200b\ufeff\ufe0e\ufe0f]", ""),
        (r"""(?<=["']): ?(?:""|''|null\b)""", f": {NOTHING}\n"),
        # A field or a tag for the answer is the final line of a reply in that format.
        (r"""["'](?:final|correct)?[_ ]?answer(?:[_ ](?:choice|letter|idx))?["'] ?:""", _FINAL),
        (r"<(?:final_)?answer>", _FINAL),
        (r"\\(?:boxed|fbox) ?|<\|begin_of_box\|>", f" {BOX} "),
        (r"(?-i:<<?([A-J])>>?)(?![^<]{0,300}</\1>)", r"(\1)"),
        (r"[-=]>|⇒|\\(?:right|Right)arrow", "→"),
        (r"\\n(?!eq)|\r\n?|<br ?/?>|<\|\w{1,30}\|>|</\w{0,9}answer>", "\n"),
        (r"""(?<=["'\]\d]), ?(?=["']\w{1,40}["'] ?:)""", "\n"),  # a JSON field gets a line
        (r"\\(?:text|math)[a-z]{0,6}|\\(?:left|right)\b|\\[()\[\],; ]|</?[a-z_]{1,20}>", " "),
        (r"(?-i:(?<=\b[A-Z])_(?:\{ ?|(?=[a-z0-9]\b)))", ""),  # a subscript: D_{LCO}
        (r"(?<=\w)_(?=\w)|[{}]", " "),
        (r"""[*_`$\\"“”„«»「」『』]|(?<!\w)['‘]|'(?!\w)""", ""),
        (r"(?<=[a-z]{5})'s\b", ""),  # Hashimoto's
        # A number in square brackets cites a source, unless it opens the reply or follows a cue.
        (r"(\A\s{0,9}|(?:[:☐]|\bis|\boption) {0,9})\[(\d\d?)\](?!\[)", r"\1(\2)"),
        (r"\[\^?\d{1,3}(?:[-,] ?\d{1,3}){0,20}(?:†[^\]\n]{0,80})?\]", ""),
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
        (r"\n{3,}", "\n\n"),
        (r"(?<=[(\[]) | (?=[)\].,:])", ""),
    )
]
# Greek capitals look the same as marks.
_LOOKALIKES = str.maketrans("ΑΒΕ’–—‐【】", "ABE'---[]")
_SOURCES = pattern(r"^\W{0,5}<sources>:?(?:\n+\d{1,3}[.)] .*)+", flags=re.IGNORECASE)
_BOLD = re.compile(r"([^\W\d] )?\*\*([^*\n]{1,400})\*\*")
_MOST_BOLD = 20
_HAS_NO_MARKUP = re.compile(r"[A-Za-z0-9-]++(?:,? [A-Za-z0-9-]++){0,50}")


def plain(text: str) -> str:
    """Drop markup and citations, make spaces single, and full-width characters ASCII."""
    if _HAS_NO_MARKUP.fullmatch(text):  # as most options
        return text
    text = re.sub(r"\b[Nn]\.?[º°] ?(?=\d)", "#", text)  # normalised, "nº" would be a denial
    # In pieces, because normalising a long run of accents takes quadratic time.
    pieces = (unicodedata.normalize("NFKC", text[at : at + 500]) for at in range(0, len(text), 500))
    text = "".join(pieces).replace("—", " - ").translate(_LOOKALIKES)
    for markup, replacement in _REWRITES:
        text = markup.sub(replacement, text)
    return _SOURCES.sub("", text).strip()


def bold_phrases(reply: str) -> list[str]:
    """Find bold text in the first line, or else inside a sentence. Any other is a heading."""
    first, _, rest = reply.strip().partition("\n")
    inside = (x[2] for x in _BOLD.finditer(rest) if x[1])
    return ([x[2] for x in _BOLD.finditer(first)] or list(inside))[:_MOST_BOLD]
