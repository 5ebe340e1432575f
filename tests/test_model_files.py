"""Pooling, the zero-shot scale, revisions, and what is refused."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from driftcache.common.arrays import cross_entropy, softmax, unit_rows
from driftcache.common.errors import UserError
from driftcache.features import make_encoder
from driftcache.features.hub import model_file
from driftcache.learning.gradient import make_gradient_tier
from driftcache.task.presets import MINILM, PINNED
from driftcache.task.student import TierSettings
from tests.support.parts import SMALL_ENCODER, examples_of, ticket_task

FILES = ("config.json", "tokenizer.json", "model.safetensors")
TEXTS = ["I was charged twice for the same order last week", "hello", "the app crashes"]
OLD, NEW = "a" * 40, "b" * 40


def encoder(model, store=False, **keys):
    tier = TierSettings(kind="encoder", model=str(model), **keys)
    return make_encoder(tier, ticket_task(student={"store_features": store}))


@pytest.fixture
def folder(tmp_path):
    """MiniLM, with no word on its pooling."""
    (folder := tmp_path / "model" / "1_Pooling").mkdir(parents=True)
    for name in FILES:
        (folder.parent / name).symlink_to(model_file(SMALL_ENCODER, name))
    return folder.parent


@pytest.fixture(scope="module")
def states():
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = (k.from_pretrained(SMALL_ENCODER) for k in (AutoTokenizer, AutoModel))
    return [network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().numpy() for text in TEXTS]


@pytest.mark.parametrize(
    ("config", "pool", "as_graph"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0], True),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1], True),
        ({"pooling_mode": "weightedmean"}, lambda s: np.arange(1, len(s) + 1) @ s, True),
        ({"pooling_mode": ["max", "mean"]}, lambda s: np.r_[s.max(axis=0), s.mean(axis=0)], False),
    ],
)
def test_pooling_is_the_models_own(config, pool, as_graph, folder, states):
    before = encoder(folder).provenance
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(config))
    right, quick = unit_rows(np.array([pool(s) for s in states])), encoder(folder)
    assert encoder(folder, quantise=False).encode(TEXTS) == pytest.approx(right, abs=1e-4)
    assert quick.as_graph == as_graph
    assert (quick.encode(TEXTS) * right).sum(axis=1).min() > 0.99
    assert [quick.fits(provenance) for provenance in (quick.provenance, before, "")] == [True, False, False]


def test_unknown_pooling_is_refused(folder):
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode": "median"}')
    with pytest.raises(UserError, match="pooling 'median'"):
        encoder(folder).encode(TEXTS)


def test_narrow_similarities_are_stretched(tickets):
    e5, minilm = encoder("intfloat/e5-small-v2"), encoder(SMALL_ENCODER)
    lessons = examples_of(tickets[:60])
    features = e5.encode(lessons.features.texts)
    derived, fixed = (
        cross_entropy(softmax(features @ vectors), lessons.targets).mean()
        for vectors in (
            e5.label_vectors(dict(zip(ticket_task().labels, ticket_task().label_texts(), strict=True))),
            20 * e5.encode(ticket_task().label_texts()).T,
        )
    )
    assert derived < 0.8 * fixed
    assert (e5.fits(""), minilm.fits("")) == (False, True)


def test_a_presets_model_keeps_its_identity_and_scale():
    minilm = encoder(MINILM["model"])
    assert (minilm.identity, minilm.similarity_scale()) == (f"encoder {MINILM['model']} int8", 20)
    assert minilm.provenance == f"commit {PINNED[MINILM['model']]}, mean pooling"


def test_weights_changed_in_place_are_noticed(folder):
    first = encoder(folder, store=True)
    features, weights = first.encode(TEXTS), safetensors.numpy.load_file(folder / "model.safetensors")
    weights["encoder.layer.5.output.LayerNorm.weight"] *= -1
    (folder / "model.safetensors").unlink()
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    second = encoder(folder, store=True)
    assert not second.fits(first.provenance)
    assert (second.encode(TEXTS) * features).sum(axis=1).max() < 0


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A hub on loopback with an empty cache. Its model has the same files at any commit."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            revision, _, name = self.path.removeprefix("/acme/model/resolve/").partition("/")
            found = (folder / name).is_file()
            body = (folder / name).read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", server.main if revision == "main" else revision)
            self.send_header("ETag", f'"{len(body)}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.main, url = [], OLD, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_caches_of_different_ages_differ_openly_unless_pinned(hub, tmp_path, monkeypatch):
    early = encoder("acme/model")
    assert early.provenance == f"commit {OLD}, mean pooling"
    hub.main = NEW
    early.encode(TEXTS)
    assert f"/acme/model/resolve/{OLD}/model.safetensors" in hub.asked

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "later"))
    late, pinned = encoder("acme/model"), encoder("acme/model", revision=OLD)
    assert (late.fits(early.provenance), pinned.fits(early.provenance)) == (False, True)
    assert late.identity != early.identity == pinned.identity


def test_pickled_weights_are_refused_with_no_call_to_convert_them(hub, folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    for model in ("acme/model", str(folder)):
        with pytest.raises(UserError, match="no weights in the safetensors format"):
            encoder(model).encode(TEXTS)
    with pytest.raises(UserError, match="no weights in the safetensors format"):
        make_gradient_tier(TierSettings(kind="finetuned", model="acme/model"), ticket_task())
    assert all(path.startswith("/acme/model/resolve/") and not path.endswith(".bin") for path in hub.asked)


def test_download_to_a_cache_that_cannot_be_written(hub, folder, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "config.json" / "hub"))
    with pytest.raises(UserError, match=r"cannot download 'acme/model'.*cannot be written.*HF_HOME"):
        encoder("acme/model").encode(TEXTS)
