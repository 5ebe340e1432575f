"""Rule-based typing mistakes."""

import random
import re

_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {key: row[max(i - 1, 0) : i] + row[i + 1 : i + 2] for row in _ROWS for i, key in enumerate(row)}
WORD_SHARE = 0.35


def with_typos(text: str, rng: random.Random) -> str:
    """About a third of the longer words lose, double, swap or mistype one letter."""

    def mistype(match: re.Match[str]) -> str:
        word = match[0]
        if rng.random() >= WORD_SHARE:
            return word
        i = rng.randrange(1, len(word) - 1)
        key, following = word[i], word[i + 1]
        wrong_key = rng.choice(_BESIDE.get(key.lower(), key))
        slip = rng.choice([following, key + key + following, following + key, wrong_key + following])
        return word[:i] + slip + word[i + 2 :]

    return re.sub(r"[^\W\d_]{4,}", mistype, text)
