"""Which label was learned for which text, so that a correction can take it out again."""

from collections import Counter

from driftcache.common.bounded import Recent
from driftcache.common.records import QUESTION, Example, text_key
from driftcache.common.state import Kept, Stateful

Weights = dict[str, float]
"""By label. Names outlast a change of the task's labels, and numbers would not."""


class LabelRecord(Stateful):
    """Holds text keys, and no text. No correction is ever forgotten.

    Args:
        correction_weight: A correction teaches so many times over, so that it outranks the teacher.
        retractable: The teacher's labels can be taken out again for so many of the latest texts.
    """

    _corrections: Kept[dict[str, Weights]]
    _teachers: Kept[dict[str, Weights]]

    def __init__(self, *, correction_weight: int = 5, retractable: int = 20_000) -> None:
        self.correction_weight = correction_weight
        self._corrections = {}
        self._teachers = Recent(retractable)

    def is_news(self, example: Example) -> bool:
        """False for the teacher's word on a corrected text, and for a correction that stands already."""
        standing = self._corrections.get(text_key(example.text))
        return standing is None or (example.source == "person" and standing != example.answers[QUESTION])

    def note(self, example: Example) -> Weights:
        """Record an example that `is_news`, and give back the weight of all that it replaces."""
        key = text_key(example.text)
        answer = example.answers[QUESTION]
        if example.source == "teacher":
            total = Counter(self._teachers.get(key, {}))
            total.update(answer)
            self._teachers[key] = dict(total)
            return {}
        replaced = {label: self.correction_weight * share for label, share in self._corrections.get(key, {}).items()}
        self._corrections[key] = dict(answer)
        return replaced or self._teachers.pop(key, {})
