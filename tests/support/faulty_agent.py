"""The command line, with a student that raises on its first real batch, and always on the word POISON."""

from driftcache.cli.main import main
from driftcache.learning.cascade import Cascade

real, raised = Cascade.predict, []


def predict(self, features, conditions):
    if "POISON" in features.texts or (len(features) > 1 and not raised):
        raised.append(True)
        raise RuntimeError("injected")
    return real(self, features, conditions)


Cascade.predict = predict
main()
