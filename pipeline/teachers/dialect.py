"""Which optional parameters a server takes. It starts hopeful, and learns from each refusal."""

import threading
from typing import Any
from urllib.parse import urlsplit

from pipeline.task import Task

THINKING_TOKENS = 2048
_NEWER_CAP_HOSTS = ("api.openai.com", ".azure.com")


class Dialect:
    """`parameters` is replaced whole, never changed, so a call in flight keeps the version that it used."""

    def __init__(self, task: Task) -> None:
        host = urlsplit(task.teacher.base_url).hostname or ""
        self._fixed_cap, self._lock = task.teacher.max_tokens, threading.Lock()
        enough = max(len(name.encode()) for name in task.labels) + 8
        cap = "max_completion_tokens" if host.endswith(_NEWER_CAP_HOSTS) else "max_tokens"
        self.parameters: dict[str, Any] = {cap: self._fixed_cap or enough, "temperature": 0}
        self.parameters |= {"logprobs": True, "top_logprobs": 5}

    @property
    def most_tokens(self) -> int:
        """The highest cap that a call starting now could get."""
        return max(self.parameters.get(name, 0) for name in ("max_tokens", "max_completion_tokens"))

    def refused(self, sent: dict[str, Any], complaint: str) -> bool:
        """Drop or rename what the server complains of. True if another try may go differently."""
        with self._lock:
            if sent is not self.parameters:
                return True
            new, complaint = dict(sent), complaint.casefold()
            if "max_tokens" in sent and "max_completion_tokens" in complaint:
                new["max_completion_tokens"] = new.pop("max_tokens")
            elif "logprobs" in sent and "logprob" in complaint.replace("_", "").replace(" ", "").replace("-", ""):
                del new["logprobs"], new["top_logprobs"]
            elif "temperature" in sent and "temperature" in complaint:
                del new["temperature"]
            elif "output limit" in complaint:
                new = self._room_to_think(sent)
            elif "max_completion_tokens" in sent and "unrecognized request argument" in complaint:
                new["max_tokens"] = new.pop("max_completion_tokens")
            self.parameters = sent if new == sent else new
            return new != sent

    def ran_out(self, sent: dict[str, Any]) -> bool:
        """The cap was used up before any answer, as by a reasoning model. True if it is now higher."""
        return self.refused(sent, "output limit")

    def _room_to_think(self, sent: dict[str, Any]) -> dict[str, Any]:
        return {k: THINKING_TOKENS if k.startswith("max_") and not self._fixed_cap else v for k, v in sent.items()}
