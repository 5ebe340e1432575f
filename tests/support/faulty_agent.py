"""The command line, with a student that raises on its first real batch, and always on the word POISON."""

from driftcache.cli.main import main
from driftcache.learning.cascade import Cascade

real, raised = Cascade.guess, []


def guess(self, texts, mix):
    if "POISON" in texts or (len(texts) > 1 and not raised):
        raised.append(True)
        raise RuntimeError("injected")
    return real(self, texts, mix)


Cascade.guess = guess
main()
