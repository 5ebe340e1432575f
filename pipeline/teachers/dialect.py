"""What a server takes. The first request is hopeful, and each refusal that names a parameter changes the next."""

import re
import threading
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from driftcache.task.file import Task

THINKING_TOKENS = 2048
WRAPPING_TOKENS = 32
"""Room for JSON and a Markdown fence around a label. It also clears the least cap, 16, that some providers take."""
_NEWER_CAP_HOSTS = ("api.openai.com", ".azure.com")
_UNKNOWN_PARAMETER = re.compile(r"unrecognized|unsupported|unknown|extra.(forbidden|inputs|parameters)")


@dataclass(frozen=True)
class Shape:
    """The parts of a request that differ between servers."""

    cap: int
    cap_name: str
    cap_renamed: bool = False
    temperature: bool = True
    logprobs: bool = True
    cuts_prompts: bool = False
    """The server drops the start of a prompt that is too long, where others refuse it."""

    def parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = {self.cap_name: self.cap}
        if self.temperature:
            parameters["temperature"] = 0
        if self.logprobs:
            parameters |= {"logprobs": True, "top_logprobs": 5}
        return parameters


class Dialect:
    """Each method that learns takes the shape that was sent, and returns whether another try may go differently."""

    def __init__(self, task: Task) -> None:
        settings = task.teacher
        host = urlsplit(settings.base_url).hostname or ""
        label_cap = max(len(name.encode()) for name in task.labels) + WRAPPING_TOKENS
        self._thinking_cap = settings.max_tokens or THINKING_TOKENS
        self._lock = threading.Lock()
        self.shape = Shape(
            cap=settings.max_tokens or (label_cap if settings.reasoning_effort in (None, "none") else THINKING_TOKENS),
            cap_name="max_completion_tokens" if host.endswith(_NEWER_CAP_HOSTS) else "max_tokens",
        )

    def refused(self, sent: Shape, complaint: str) -> bool:
        """Drop or rename what the server complains of. The complaint is in lower case."""
        if "output limit" in complaint:
            return self.ran_out(sent)
        if "max_completion_tokens" in complaint and not sent.cap_renamed:
            if sent.cap_name == "max_tokens":
                return self._change(sent, cap_name="max_completion_tokens", cap_renamed=True)
            if _UNKNOWN_PARAMETER.search(complaint):
                return self._change(sent, cap_name="max_tokens", cap_renamed=True)
        if sent.logprobs and re.search(r"log[ _-]?prob", complaint):
            return self._change(sent, logprobs=False)
        return "temperature" in complaint and self._change(sent, temperature=False)

    def ran_out(self, sent: Shape) -> bool:
        """The cap was used up before the answer, as by a reasoning model."""
        return self._change(sent, cap=self._thinking_cap)

    def cuts_prompts(self, sent: Shape) -> bool:
        return self._change(sent, cuts_prompts=True)

    def _change(self, sent: Shape, **changes: Any) -> bool:
        with self._lock:
            self.shape = replace(self.shape, **changes)
        return replace(sent, **changes) != sent
