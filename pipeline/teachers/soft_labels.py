"""Label probabilities from the log-probabilities of a written answer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.labels import Answer, Labels, loose


def soft_answer(written: str, tokens: Sequence[Any], labels: Labels) -> Answer:
    """The written label stays the likeliest, whatever the tokens say.

    Labels may share their first tokens. So at each token of the answer, the probability of each alternative
    goes, in equal parts, to the labels that it could have begun.
    """
    if (chosen := labels.find(written)) is None:
        return written
    names, weights = [loose(name) for name in labels.names], np.zeros(len(labels))
    prefix, reached = "", 1.0
    for token in tokens:
        for other in token.top_logprobs or ():
            start = loose(prefix + other.token)
            rivals = [i for i, name in enumerate(names) if name.startswith(start)]
            if other.token != token.token and start != loose(prefix) and rivals:
                weights[rivals] += reached * math.exp(min(other.logprob, 0)) / len(rivals)
        prefix, reached = prefix + token.token, reached * math.exp(min(token.logprob, 0))
        if [name.startswith(loose(prefix)) for name in names].count(True) == 1:
            break
    weights[chosen] += reached
    if not np.isfinite(weights).all() or not weights[chosen] > 1.001 * np.delete(weights, chosen).max():
        return written
    return {name: math.log(weight) for name, weight in zip(labels.names, weights, strict=True) if weight}
