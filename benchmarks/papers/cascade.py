"""The main table of Online Cascade Learning, for the data sets whose LLM answers are public."""

from statistics import fmean
from typing import Any

from benchmarks.harness import SEEDS, Bench, auc, markdown, short
from driftcache.evaluation.scoring import Summary
from driftcache.evaluation.trials import Trial
from driftcache.task.presets import FLAN, NGRAMS, PRESETS

METHODS = ("distilled LR", "distilled encoder", "online ensemble", "online cascade")
PUBLISHED = {
    ("emotions gpt35", 1200): ".450 .615 .566 .608",
    ("emotions gpt35", 1500): ".475 .626 .604 .653",
    ("emotions gpt35", 2700): ".489 .634 .618 .698",
    ("emotions llama2", 1200): ".468 .622 .547 .592",
    ("emotions llama2", 1500): ".476 .618 .574 .633",
    ("emotions llama2", 2700): ".518 .651 .602 .673",
    ("hatespeech gpt35", 600): ".802/.379 .805/.644 .826/.768 .827/.824",
    ("hatespeech gpt35", 2700): ".822/.493 .807/.739 .775/.769 .854/.772",
    ("hatespeech gpt35", 4900): ".850/.456 .794/.774 .816/.803 .833/.810",
    ("hatespeech llama2", 600): ".679/.666 .758/.789 .760/.604 .783/.631",
    ("hatespeech llama2", 2700): ".797/.617 .792/.755 .708/.792 .783/.765",
    ("hatespeech llama2", 4900): ".815/.499 .803/.722 .768/.818 .783/.820",
}


def half(bench: Bench, data: str) -> int:
    return len(bench.source(data).dataset.rows) // 2


def _trials(bench: Bench, method: str, data: str, calls: int, frozen: bool) -> list[Trial]:
    """A distilled model learns from `calls` other events first, and only its own answers are scored."""
    settings: dict[str, Any] = {"drift": {"alarms": False}, "limit": half(bench, data)}
    if method.startswith("distilled"):
        settings |= {"preset": "distilled", "limit": half(bench, data) + calls}
        if frozen or method.endswith("LR"):
            settings["student"] = {"tiers": [NGRAMS if method.endswith("LR") else FLAN]}
    else:
        # The paper tunes mu until the calls come to N. Pacing the last gate reaches N with one mu.
        settings |= {"preset": method.replace(" ", "-"), "policy": {"rule": "paced"}}
        if frozen:
            linear, encoder = PRESETS["online-cascade"]["student"]["tiers"]
            settings["student"] = {"tiers": [linear, encoder | FLAN | {"learning_rate": 0.03}]}
    return bench.trials(data, "none", [calls], SEEDS, **settings)


def _cell(runs: list[Summary], prefix: str) -> str:
    accuracy = short(fmean(run[f"{prefix}accuracy"] for run in runs))
    if "yes" not in runs[0]["recall"]:
        return accuracy
    return f"{accuracy}/{short(fmean(run[f'{prefix}recall']['yes'] for run in runs))}"


def main_table(bench: Bench, frozen: bool) -> str:
    runs = bench.run({(*key, method): _trials(bench, method, *key, frozen) for key in PUBLISHED for method in METHODS})
    rows: list[list[object]] = [["", "calls", *METHODS, "teacher alone", "repeat last label"]]
    for key, published in PUBLISHED.items():
        cells = [
            f"{_cell(runs[*key, method], 'student_' if method.startswith('distilled') else '')} ({theirs})"
            for method, theirs in zip(METHODS, published.split(), strict=True)
        ]
        baselines = [
            auc(runs[*key, METHODS[-1]], f"{name}_accuracy") for name in ("teacher_alone", "repeat_last_label")
        ]
        rows.append([*key, *cells, *map(short, baselines)])
    return markdown(rows)


def real_bert(bench: Bench, frozen: bool) -> str:
    """The preset as it is: logistic regression, then BERT-base, deferring above 0.5."""
    data = "emotions gpt35"
    settings: dict[str, Any] = {"preset": "online-cascade", "limit": half(bench, data)}
    cases = {0.0018: 1500}
    runs = bench.run(
        {mu: bench.trials(data, "none", [n], [0], student={"mu": mu}, **settings) for mu, n in cases.items()}
    )
    rows: list[list[object]] = [["mu", "budget", "calls", "accuracy", "answered by"]]
    for mu, (run,) in runs.items():
        shares = ", ".join(f"{tier} {share:.0%}" for tier, share in run["tier_shares"].items())
        accuracy = f"{short(run['accuracy'])} ({PUBLISHED[data, cases[mu]].split()[-1]})"
        rows.append([mu, cases[mu], run["teacher_calls"], accuracy, shares])
    return markdown(rows)


TABLES = {"cascade": main_table, "bert": real_bert}
