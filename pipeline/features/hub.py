"""Model files, from a folder or the Hugging Face hub. All files of a hub model come from one commit."""

import errno
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from driftcache.common.errors import UserError
from driftcache.task.presets import PINNED

WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
"""The weights in one file, or the list of their shards."""
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the hub's many kinds of failure into one message that names what was wanted."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        for cause in (error, error.__cause__):
            if isinstance(cause, OSError) and cause.errno in _UNWRITABLE and not Path(name).is_dir():
                from huggingface_hub.constants import HF_HUB_CACHE

                raise UserError(
                    f"cannot download {name!r}: the cache folder {HF_HUB_CACHE} cannot be written ({cause.strerror}); "
                    "make room there, or set HF_HOME to a folder that can be written"
                ) from error
        first_line = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot load {name!r} from a folder or the Hugging Face hub: {first_line}") from error


def _cached(model: str, filename: str, revision: str | None) -> Any:
    """A path, None if the cache does not know the file, or the hub client's mark for one that does not exist."""
    from huggingface_hub import try_to_load_from_cache

    return try_to_load_from_cache(model, filename, revision=revision)


def _fetch(model: str, filename: str, revision: str | None) -> Path:
    """A file that is already in the cache is used as it is, so a restart needs no network."""
    from huggingface_hub import hf_hub_download

    cached = _cached(model, filename, revision)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, filename, revision=revision))


def commit_of(model: str, revision: str | None = None) -> str | None:
    """The commit that a branch or tag stands for in this machine's cache. None for a folder."""
    if Path(model).is_dir():
        return None
    revision = revision or PINNED.get(model)
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    with loading(model):
        return _fetch(model, "config.json", revision).parent.name  # The cache names each snapshot after its commit.


def version_of(model: str, revision: str | None = None) -> str:
    """What tells these weights from others of the same name: a commit, or a hash of a folder's model files."""
    if commit := commit_of(model, revision):
        return f"commit {commit}"
    digest, folder = hashlib.sha256(), Path(model)
    with loading(model):
        for path in [folder / "config.json", *folder.glob("tokenizer.json"), *sorted(folder.glob("*.safetensors"))]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256 {digest.hexdigest()}"


def model_file(model: str, filename: str, revision: str | None = None) -> Path:
    commit = commit_of(model, revision)
    return _fetch(model, filename, commit) if commit else Path(model, filename)


def has_file(model: str, filename: str, revision: str | None = None) -> bool | None:
    """None where the cache does not know, and the hub cannot be reached."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

    with loading(model):
        if (commit := commit_of(model, revision)) and (known := _cached(model, filename, commit)):
            return isinstance(known, str)
        try:
            return model_file(model, filename, commit).exists()
        except RemoteEntryNotFoundError:
            return False
        except LocalEntryNotFoundError as error:
            # The client takes a mirror's plain 404, which lacks the hub's own error header, for an outage.
            reply = error.__cause__
            return False if isinstance(reply, HfHubHTTPError) and reply.response.status_code == 404 else None


def require_safetensors(model: str, revision: str | None = None) -> None:
    """Pickled weights can run code. Left to itself, transformers would ask a remote service to convert them."""
    config_of(model, revision)  # A wrong name or revision has no weights either, and gets its own message.
    if all(has_file(model, filename, revision) is False for filename in WEIGHTS):
        raise UserError(f"{model!r} has no weights in the safetensors format, and pickled weights are never read")


def config_of(model: str, revision: str | None = None, filename: str = "config.json") -> dict[str, Any]:
    with loading(model):
        return dict(json.loads(model_file(model, filename, revision).read_bytes()))


def load_tokenizer(model: str, revision: str | None = None) -> Any:
    from tokenizers import Tokenizer

    with loading(model):
        return Tokenizer.from_file(str(model_file(model, "tokenizer.json", revision)))
