"""Whether a topic's texts are in a language that its student's models can read."""

from collections import Counter
from collections.abc import Iterator, Sequence

from driftcache.task.file import Task
from driftcache.task.presets import ENGLISH_ONLY

FOREIGN_SHARE, LEAST_FOREIGN = 0.3, 3
"""Up to one short English text in twenty is taken for another language, so a few say nothing."""
READ_CHARACTERS = 1000


def language_notes(task: Task, texts: Sequence[str]) -> Iterator[str]:
    if not any(tier.model in ENGLISH_ONLY for tier in task.student_settings.tiers):
        return
    import py3langid

    languages = Counter(py3langid.classify(text[:READ_CHARACTERS])[0] for text in texts)
    del languages["en"]
    if languages.total() >= max(FOREIGN_SHARE * len(texts), LEAST_FOREIGN):
        found = ", ".join(code for code, _ in languages.most_common(3))
        yield (
            f"{languages.total()} of {len(texts)} texts seem not to be in English ({found}), "
            'and the student\'s models are English: try preset = "multilingual"'
        )
