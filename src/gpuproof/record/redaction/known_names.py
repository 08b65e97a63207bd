"""Replacing known names wherever a text mentions them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from gpuproof.record.redaction.placeholders import PLACEHOLDER

_SHORT_NAME_CHARACTERS = 5
_WORD = re.compile(r"[^\W_]+")


def name_replacer(placeholders: Mapping[str, str]) -> Callable[[str], str]:
    """Replaces each name where it stands as a word."""
    # A short name with no letter in it, such as the serial `0` or the file `-`, would also match in figures.
    telling = [name for name in placeholders if len(name) > _SHORT_NAME_CHARACTERS or re.search(r"[^\W\d]", name)]
    by_lower_case = {name.lower(): placeholders[name] for name in telling}
    by_word = _by_rarest_word(telling)

    def replace_names(text: str) -> str:
        # A cluster has thousands of names, so a text is searched only for those with which it shares a word.
        candidates = {name for word in ["", *_WORD.findall(text.lower())] for name in by_word.get(word, ())}
        if not candidates:
            return text
        # Placeholders match too, so that a host called `host` isn't found again inside its own.
        longest_first = "|".join([PLACEHOLDER, *map(_name_pattern, sorted(candidates, key=len, reverse=True))])
        known = rf"(?<![^\W_])(?:{longest_first})(?![^\W_])"
        return re.sub(known, lambda name: by_lower_case.get(name[0].lower(), name[0]), text)

    return replace_names


def _by_rarest_word(names: Sequence[str]) -> dict[str, list[str]]:
    """In lower case. A name with no word in it is under the empty one."""
    words_of = {name: _WORD.findall(name.lower()) for name in names}
    counts = Counter(word for words in words_of.values() for word in words)
    by_word = defaultdict(list)
    for name, words in words_of.items():
        by_word[min(words, key=counts.__getitem__, default="")].append(name)
    return by_word


def _name_pattern(name: str) -> str:
    """In any letter case, unless it is short: a host called `gpu` is not every GPU."""
    return f"(?i:{re.escape(name)})" if len(name) > _SHORT_NAME_CHARACTERS else re.escape(name)
