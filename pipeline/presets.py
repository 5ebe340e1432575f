"""Named bundles of student, policy and drift settings. A task file's own keys go on top."""

from typing import Any

Preset = dict[str, dict[str, Any]]

NGRAMS = {"kind": "ngrams"}
MINILM = {"kind": "encoder", "model": "sentence-transformers/all-MiniLM-L6-v2"}
MPNET = {"kind": "encoder", "model": "sentence-transformers/all-mpnet-base-v2"}
FLAN = {"kind": "prompted", "model": "google/flan-t5-base"}
T5 = "google-t5/t5-base"
BERT = {"kind": "finetuned", "model": "google-bert/bert-base-uncased"}
_AS_PUBLISHED = {"track_mix": False}
_PAYS_AGAIN = {"reuse_answers": False}


def _neural_caching(student: dict[str, Any], policy: dict[str, Any]) -> Preset:
    return {
        "student": {"kind": "retrained", "tiers": [{"kind": "lora", "model": T5}]} | student,
        "policy": _PAYS_AGAIN
        | {"warm_up": 100, "spend_leftover": True, "encoder": {"kind": "encoder", "model": T5}}
        | policy,
        "drift": _AS_PUBLISHED,
    }


def _online(kind: str, policy: dict[str, Any]) -> Preset:
    tiers = [NGRAMS | {"batch": 8, "cost": 1, "decay": 0.8}, BERT | {"batch": 16, "cost": 1182, "decay": 0.9}]
    return {"student": {"kind": kind, "tiers": tiers}, "policy": _PAYS_AGAIN | policy, "drift": _AS_PUBLISHED}


_INITIAL = _neural_caching({"retrain_every": 1000}, {"name": "margin", "rule": "fixed"})

DEFAULT_PRESET = "balanced"
PRESETS: dict[str, Preset] = {
    "linear": {"student": {"tiers": [NGRAMS]}},
    "fast": {"student": {"tiers": [NGRAMS, MINILM], "shortcut_tolerance": 0.03}},
    "balanced": {"student": {"tiers": [NGRAMS, MINILM, MPNET, FLAN]}},
    "tuned": {
        "student": {
            "kind": "tuned",
            "tiers": [NGRAMS, MINILM, MPNET, FLAN, FLAN | {"kind": "lora", "prompt": True, "epochs": 6, "patience": 2}],
            "window": 5000,
        }
    },
    "neural-caching": _INITIAL,
    "neural-caching-initial": _INITIAL,
    "neural-caching-optimised": _neural_caching(
        {"retrain_every": 500, "window": 500}, {"name": "entropy", "rule": "dynamic"}
    ),
    "online-cascade": _online("online-cascade", {"name": "deferral", "rule": "fixed"}),
    "online-ensemble": _online("online-ensemble", {"name": "random"}),
    "distilled": {
        "student": {"kind": "distilled", "tiers": [BERT | {"epochs": 5, "patience": 2}]},
        "policy": _PAYS_AGAIN | {"name": "front-loading"},
        "drift": _AS_PUBLISHED,
    },
}
