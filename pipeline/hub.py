"""Model files, from a folder or the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import UserError


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the hub's many kinds of failure into one message that names what was wanted."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot load {name!r} from a folder or the Hugging Face hub: {cause}") from error


def model_file(model: str, filename: str) -> Path:
    """A file that is already in the cache is used as it is, so a restart needs no network."""
    if Path(model).is_dir():
        return Path(model, filename)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, filename)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, filename))


def has_files(model: str, *filenames: str) -> bool:
    from huggingface_hub.errors import EntryNotFoundError

    with loading(model):
        try:
            return all(model_file(model, filename).exists() for filename in filenames)
        except EntryNotFoundError:
            return False


def config_of(model: str) -> dict[str, Any]:
    with loading(model):
        return json.loads(model_file(model, "config.json").read_bytes())


def load_tokenizer(model: str) -> Any:
    from tokenizers import Tokenizer

    with loading(model):
        return Tokenizer.from_file(str(model_file(model, "tokenizer.json")))
