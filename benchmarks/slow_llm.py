"""An LLM that takes about a second, with a tail, serves only so many calls at once, and now and then fails."""

import json
import random
import threading
import time
from typing import Any

from benchmarks.llm_server import Reply, completion, error

SLOTS, SECONDS = 12, 1.0


class SlowLlm:
    """It answers a text with the label that `labels` has for it, less the number after its `#`."""

    def __init__(self, labels: dict[str, str]) -> None:
        self.down = False
        self.last_call: dict[str, float] = {}
        self._labels = labels
        self._rng = random.Random(0)
        self._slots = threading.Semaphore(SLOTS)

    def __call__(self, request: dict[str, Any]) -> Reply:
        text, draw = json.loads(request["messages"][1]["content"]), self._rng.random()
        self.last_call[text] = time.time()
        if self.down or draw < 0.01:
            return error(500, "oops")
        if not self._slots.acquire(blocking=False):
            return error(429, "slow down")
        time.sleep(SECONDS * self._rng.lognormvariate(-0.125, 0.5))  # The mean is 1, and one in a hundred takes 2.8.
        self._slots.release()
        if draw < 0.02:
            return completion("As a language model, I cannot say.") if draw < 0.015 else (200, b"<html>", {})
        return completion(self._labels[text.rpartition(" #")[0]])
