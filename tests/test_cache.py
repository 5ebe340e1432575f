"""A cache that cannot be written costs only speed."""

import json
import resource
import subprocess

import pytest

from benchmarks.cluster import DRIFTCACHE
from driftcache.features import store
from driftcache.producers.sample import SAMPLE_DATA
from tests.test_simulate import invoke

SWEEP = ["--preset", "fast", "--limit", "100", "--budget", "10,20", "--json"]


@pytest.fixture(scope="module")
def curves():
    return json.loads(invoke(*SWEEP).stdout)["curves"]


@pytest.mark.parametrize("options", [[], ["--no-cache"]])
def test_folder_that_cannot_be_made(options, curves, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DRIFTCACHE_CACHE", str(tmp_path / "file" / "cache"))
    assert json.loads(invoke(*SWEEP, *options).stdout)["curves"] == curves
    assert caplog.text.count("cannot write to the cache folder") == 1


def test_disk_that_fills_up(curves, tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTCACHE_CACHE", str(tmp_path))
    result = subprocess.run(
        [*DRIFTCACHE, "simulate", SAMPLE_DATA, *SWEEP],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert json.loads(result.stdout)["curves"] == curves
    assert result.stderr.count("cannot write to the cache folder") == 1
    assert "Traceback" not in result.stderr


def test_store_drops_its_oldest_rows(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTCACHE_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "MAX_BYTES", 2_000_000)
    features, keys = store.FeatureStore(), [str(number).encode() for number in range(10_000)]
    for start in range(0, len(keys), 50):
        features.put(dict.fromkeys(keys[start : start + 50], bytes(1536)))
    kept = [key for key in keys if features.get(key)]
    assert 500 < len(kept) < 2_000_000 / 1536
    assert kept == keys[-len(kept) :]
    assert (tmp_path / "features-1.sqlite").stat().st_size < 2_200_000
