"""Regular expressions over the words of every language in words.toml."""

import re
import tomllib
from importlib.resources import files

_ROLES = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
LETTER = "[a-zß-ÿ]"  # of the Latin script, in which words are set apart
_ATTACHED = ("n't", "l'")


def pattern(*alternatives: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a pattern where `<is>` is any phrase of that role, `<not|wrong>` of either."""
    template = "|".join(alternatives)
    source = re.sub(r"(?<!\?P)<([a-z_|]+)>", lambda x: _any(x[1].split("|")), template)
    return re.compile(source, re.MULTILINE | flags)


def _any(roles: list[str]) -> str:
    lists = (x.lower().split(",") for role in roles for x in _ROLES[role].values())
    phrases = {" ".join(phrase.split()) for some in lists for phrase in some}
    apart = {x for x in phrases if re.match(LETTER, x) and x not in _ATTACHED}
    return f"(?:(?<!{LETTER})(?:{_either(apart)})(?!-?{LETTER})|{_either(phrases - apart)})"


def _either(phrases: set[str]) -> str:
    longest_first = sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
    return "|".join(re.escape(x).replace(r"\*", f"{LETTER}*") for x in longest_first) or "(?!)"
