"""Accuracy for a budget."""

from statistics import fmean
from typing import Any

from benchmarks.harness import CACHE_LLM, Bench, auc, markdown, short
from benchmarks.papers.cascade import half
from benchmarks.quality.probes import Probe
from driftcache.evaluation.scoring import Summary
from driftcache.task.presets import FLAN, MINILM, MPNET, NGRAMS, PRESETS
from driftcache.task.student import TierSettings

STREAMS = {"label": "sorted by label", "label:0.5": "sorted, half shuffled", "none": "shuffled"}
THESIS = {"label": ".603 .552 .764 .901", "label:0.5": ".645 - - -", "none": ".665 .688 .716 .888"}
QUICK: dict[str, Any] = {"budgets": (1000, 2000, 3500), "seeds": (0,)}
"""For comparisons of the default with itself."""


def default_runs(bench: Bench, **options: Any) -> dict[tuple[str, str], list[Summary]]:
    return bench.run({(s, data): bench.trials(data, s, **options) for s in STREAMS for data in CACHE_LLM})


def main_table(bench: Bench) -> str:
    runs, fast = default_runs(bench), default_runs(bench, preset="fast", seeds=(0,))

    def row(of: dict[tuple[str, str], list[Summary]], shift: str, figure: str = "accuracy") -> list[str]:
        return [short(auc(of[shift, data], figure)) for data in CACHE_LLM]

    rows = [["Stream", "", *CACHE_LLM], ["any", "teacher alone", *row(runs, "none", "teacher_alone_accuracy")]]
    for shift, name in STREAMS.items():
        rows += [
            [name, "**driftcache**", *(f"**{cell}**" for cell in row(runs, shift))],
            ["", "thesis, best policy", *THESIS[shift].split()],
            ["", "repeat the last teacher label", *row(runs, shift, "repeat_last_label_accuracy")],
            ["", "`fast` preset, one seed", *row(fast, shift)],
            ["", "calls made, of 2,250 allowed", *(f"{auc(runs[shift, d], 'teacher_calls'):,.0f}" for d in CACHE_LLM)],
            ["", "agreement", *row(runs, shift, "agreement")],
            [
                "",
                "calibration error",
                *(short(fmean(r["calibration_error"] for r in runs[shift, d])) for d in CACHE_LLM),
            ],
        ]
    return markdown(rows)


def costs(bench: Bench) -> str:
    """What late answers and drift handling change, against the same runs without them."""
    cases: dict[str, tuple[str, dict[str, Any]]] = {
        "answers 50 events late, sorted": ("label", {"delay": 50}),
        "answers 50 events late, shuffled": ("none", {"delay": 50}),
        "answers 1,000 events late, sorted": ("label", {"delay": 1000}),
        "answers 1,000 events late, shuffled": ("none", {"delay": 1000}),
        "no drift handling, shuffled": ("none", {"drift": {"track_mix": False, "alarms": False}}),
    }
    base = default_runs(bench, **QUICK)
    runs = bench.run({(n, d): bench.trials(d, s, **QUICK, **o) for n, (s, o) in cases.items() for d in CACHE_LLM})
    rows = [
        [name, *(f"{auc(runs[name, data]) - auc(base[shift, data]):+.3f}" for data in CACHE_LLM)]
        for name, (shift, _) in cases.items()
    ]
    return markdown([["Change in accuracy with", *CACHE_LLM], *rows])


def covariate(bench: Bench) -> str:
    thesis = {"length-ascending": ".646", "length-descending": ".657", "typos-first": ".638", "typos-last": ".617"}
    thesis |= {"typos-mixed": ".632", "typos-all": ".614"}
    runs = bench.run({shift: bench.trials("isear", shift, seeds=(0,)) for shift in thesis})
    figures = {"driftcache": "accuracy", "teacher alone": "teacher_alone_accuracy"}
    figures["repeat the last teacher label"] = "repeat_last_label_accuracy"
    rows = [[name, *(short(auc(runs[shift], figure)) for shift in thesis)] for name, figure in figures.items()]
    return markdown([["", *thesis], rows[0], ["thesis, best policy", *thesis.values()], *rows[1:]])


def other_papers(bench: Bench) -> str:
    emotions, hate = {"limit": half(bench, "emotions gpt35")}, {"limit": half(bench, "hatespeech gpt35")}
    seeded = {"examples": bench.folder / "ocats/banking77_seed.csv"}
    cases: list[tuple[str, int, dict[str, Any], str]] = [
        ("emotions gpt35", 600, emotions, "Online Cascade: .608 with 1,200"),
        ("emotions gpt35", 1200, emotions, "Online Cascade: .653 with 1,500"),
        ("emotions gpt35", 2700, emotions, "Online Cascade: .698 with 2,700"),
        ("hatespeech gpt35", 600, hate | {"costly_labels": ["yes"]}, "Online Cascade: .827, recall .824"),
        ("banking77", 525, seeded, "OCaTS: .827 with about 1,050"),
        ("banking77", 1050, {}, ""),
    ]
    runs = bench.run({i: bench.trials(data, "none", [calls], **o) for i, (data, calls, o, *_) in enumerate(cases)})
    rows: list[list[object]] = [["Data", "calls", "driftcache", "published", "teacher alone", "repeat last label"]]
    for i, (data, calls, options, published) in enumerate(cases):
        ours = short(auc(runs[i]))
        if "costly_labels" in options:
            ours += f", recall {short(fmean(run['recall']['yes'] for run in runs[i]))}"
        baselines = [short(auc(runs[i], f"{name}_accuracy")) for name in ("teacher_alone", "repeat_last_label")]
        rows.append([data + ", from 231 examples" * (options is seeded), calls, ours, published, *baselines])
    return markdown(rows)


def ablation(bench: Bench) -> str:
    tiers = {"n-grams": NGRAMS, "MiniLM": MINILM, "mpnet": MPNET, "flan-t5": FLAN}
    settings: dict[str, dict[str, Any]] = {
        **{name: {"student": {"tiers": [t for t in tiers.values() if t != tier]}} for name, tier in tiers.items()},
        "tracking the mix": {"drift": {"track_mix": False}},
        "the `auto` policy (`margin` instead)": {"policy": {"name": "margin"}},
    }
    arguments: dict[str, dict[str, dict[str, Any]]] = {
        "the student's evidence in the tracker": {"tracker": {"trust": 0}},
        "bias correction": {"tracker": {"bias_start": 1e9}},
        "saving calls in a surge": {"policy": {"surge_doubt": 0}},
        "the reserve": {"pacer": {"reserve_events": 0}},
        "audits": {"policy": {"audit_share": 0}},
        "early exit": {"model": {"exit_at": 2}},
    }
    streams = [("isear", "label"), ("isear", "none"), ("fever", "label"), ("fever", "none"), ("banking77", "none")]
    groups: dict[Any, Any] = {}
    for data, shift in streams:
        quick: dict[str, Any] = {"budgets": [600 if data == "banking77" else 2000], "seeds": (0,)}
        whole = groups["nothing", data, shift] = bench.trials(data, shift, **quick)
        groups |= {(name, data, shift): bench.trials(data, shift, **quick, **given) for name, given in settings.items()}
        groups |= {(name, data, shift): Probe.with_arguments(whole, given) for name, given in arguments.items()}
    runs = bench.run(groups)
    rows = [["Without", *(f"{data}, {STREAMS[shift]}" for data, shift in streams)]]
    rows.append(["nothing", *(short(auc(runs["nothing", *stream])) for stream in streams)])
    for name in [*settings, *arguments]:
        rows.append([name, *(f"{auc(runs[name, *s]) - auc(runs['nothing', *s]):+.3f}" for s in streams)])
    return markdown(rows)


def shortcuts(bench: Bench) -> str:
    """What each tolerance costs, and how many of the student's answers come from below the costliest tier."""
    sets = {"isear": 600, "rt-polarity": 850, "banking77": 300}
    cases = [("fast", tolerance) for tolerance in (0, 0.03)] + [("balanced", t) for t in (0, 0.003, 0.01, 0.03)]
    runs = bench.run(
        {
            (preset, t, data): bench.trials(data, "none", [calls], preset=preset, student={"shortcut_tolerance": t})
            for preset, t in cases
            for data, calls in sets.items()
        }
    )

    def cell(preset: str, of: list[Summary]) -> str:
        last = TierSettings.model_validate(PRESETS[preset]["student"]["tiers"][-1]).name
        early = fmean(1 - run["tier_shares"].get(last, 0) / (1 - run["tier_shares"]["teacher"]) for run in of)
        return f"{short(auc(of))}, {short(auc(of, 'agreement'))}, {early:.0%}"

    rows = [[f"`{preset}`", t, *(cell(preset, runs[preset, t, data]) for data in sets)] for preset, t in cases]
    return markdown([["Preset", "tolerance", *sets], *rows])
