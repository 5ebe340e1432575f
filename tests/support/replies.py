"""Replies of an imitated LLM server."""

from benchmarks.llm_server import completion, error

USAGE = {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102}
BUG = completion("bug", USAGE)


def reasoning_model(sent):
    if "max_tokens" in sent:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in sent:
        return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    if "logprobs" in sent:
        return error(403, "You are not allowed to request logprobs from this model")
    return BUG if sent["max_completion_tokens"] > 500 else completion("", USAGE, finish_reason="length")
