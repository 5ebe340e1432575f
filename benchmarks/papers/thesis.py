"""Tables 4.1 to 4.15 of the thesis on Neural Caching under drifting streams, with its published figures."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from benchmarks.harness import CACHE_LLM, Bench, auc, markdown, short
from driftcache.evaluation.trials import Trial
from driftcache.task.labels import Labels, top_answer
from driftcache.task.presets import FLAN, MINILM, T5

POLICIES = ("margin", "coreset", "entropy", "front-loading", "random")
OPTIMISED = "neural-caching-optimised"


@dataclass
class Column:
    title: str
    published: str
    """In the order of the table's policies. A dash is a figure that we could not read."""
    shift: str = "label"
    data: tuple[str, ...] = ("isear",)
    preset: str = "neural-caching"
    student: dict[str, Any] = field(default_factory=dict)
    policy: dict[str, Any] = field(default_factory=dict)

    def trials(self, bench: Bench, data: str, policy: str, frozen: bool) -> list[Trial]:
        student, settings = self.student, self.policy | {"name": policy}
        if policy in ("front-loading", "random"):
            settings["rule"] = "fixed"  # They have no threshold, so tables can share their runs.
        if frozen:
            student, settings = student | {"tiers": [FLAN]}, settings | {"encoder": MINILM}
        return bench.trials(
            data, self.shift, preset=self.preset, student=student, policy=settings, drift={"alarms": False}
        )


@dataclass
class Table:
    columns: list[Column]
    policies: tuple[str, ...] = POLICIES

    def __call__(self, bench: Bench, frozen: bool) -> str:
        runs = bench.run(
            {
                (column.title, data, policy): column.trials(bench, data, policy, frozen)
                for column in self.columns
                for data in column.data
                for policy in self.policies
            }
        )
        rows: list[list[str]] = [["", *self.policies, "teacher alone", "repeat last label"]]
        for column in self.columns:

            def mean(policy: str, figure: str, column: Column = column) -> str:
                return short(fmean(auc(runs[column.title, data, policy], figure) for data in column.data))

            pairs = zip(self.policies, column.published.split(), strict=True)
            baselines = [mean(self.policies[0], f"{name}_accuracy") for name in ("teacher_alone", "repeat_last_label")]
            rows.append([column.title, *(f"{mean(p, 'accuracy')} ({theirs})" for p, theirs in pairs), *baselines])
        return markdown(rows)


SORTED = {
    "isear": ".564 .516 .566 .512 .529",
    "openbook": ".392 .444 .394 .444 .471",
    "fever": ".597 .681 .657 .505 .645",
    "rt-polarity": ".870 .828 .873 .824 .864",
}
SHUFFLED = {
    "isear": ".656 .639 .650 .637 .598",
    "openbook": ".680 .490 .633 .688 .598",
    "fever": ".716 .635 .714 .703 -",
    "rt-polarity": ".888 .877 .882 .880 -",
}
SORTED_OPTIMISED = {
    "isear": ".564 .554 .603 .504 .591",
    "openbook": ".502 .432 .522 .418 .552",
    "fever": ".748 .568 .747 .520 .764",
    "rt-polarity": ".897 .791 .893 .805 .901",
}
EVERY_500 = {"retrain_every": 500}
WINDOW = EVERY_500 | {"window": 500}


def _thresholds(policy: str, default: float, published: dict[float, tuple[str, str]]) -> Table:
    return Table(
        [
            Column(
                f"{name}, threshold {at}",
                both[i],
                shift,
                student=EVERY_500,
                policy={} if at == default else {"threshold": at},
            )
            for i, (name, shift) in enumerate([("sorted", "label"), ("shuffled", "none")])
            for at, both in published.items()
        ],
        (policy,),
    )


THRESHOLDS = {
    "4.4": _thresholds(
        "margin",
        5,
        {4: (".576", ".660"), 4.5: (".565", ".656"), 5: (".565", ".656"), 5.5: (".570", ".660"), 6: (".557", ".665")},
    ),
    "4.5": _thresholds(
        "coreset",
        0.9,
        {
            0.8: (".536", ".622"),
            0.85: (".513", ".637"),
            0.9: (".514", ".639"),
            0.95: (".515", ".639"),
            1: (".514", ".641"),
        },
    ),
    "4.6": _thresholds(
        "entropy",
        0.5,
        {0.4: (".585", "-"), 0.45: (".594", "-"), 0.5: (".584", "-"), 0.55: (".590", "-"), 0.6: (".589", "-")},
    ),
}


def best_thresholds(bench: Bench, frozen: bool) -> str:
    """Table 4.7 is the caption over 4.4 to 4.6, and its point is that the best threshold depends on the stream."""
    rows = [["best threshold", "sorted", "shuffled"]]
    for table in THRESHOLDS.values():
        (policy,), row = table.policies, []
        runs = bench.run({c.title: c.trials(bench, "isear", policy, frozen) for c in table.columns})
        for shift in ("label", "none"):
            columns = [column for column in table.columns if column.shift == shift]
            ours = max(columns, key=lambda column: auc(runs[column.title]))
            theirs = max(columns, key=lambda column: column.published)
            row.append(f"{ours.title.split()[-1]} ({'-' if theirs.published == '-' else theirs.title.split()[-1]})")
        rows.append([policy, *row])
    return markdown(rows)


def teacher_by_label(bench: Bench, frozen: bool) -> str:
    published = {"joy": ".983", "fear": ".860", "sadness": ".811", "shame": ".736", "anger": ".583"}
    published |= {"guilt": ".557", "disgust": ".421"}
    labels, rows = Labels(published), bench.source("isear").dataset.rows
    ours = [
        fmean(labels.spell(top_answer(r.teacher or "")) == name for r in rows if r.gold == name) for name in published
    ]
    return markdown([list(published), [f"{short(a)} ({b})" for a, b in zip(ours, published.values(), strict=True)]])


def real_t5(bench: Bench, frozen: bool) -> str:
    """The method itself, at one budget and one seed. Where `frozen` asks for a short run, on t5-small."""
    model = "google-t5/t5-small" if frozen else T5
    students = {f"{model} + LoRA": {"kind": "lora", "model": model}, "frozen flan-t5-base": FLAN}
    runs = bench.run(
        {
            (name, shift): bench.trials("isear", shift, [500], [0], preset="neural-caching", student={"tiers": [tier]})
            for name, tier in students.items()
            for shift in ("none", "label")
        }
    )
    rows = [[name, *(short(auc(runs[name, shift])) for shift in ("none", "label"))] for name in students]
    return markdown([["student", "shuffled", "sorted"], *rows])


TABLES: dict[str, Any] = {
    "4.1": Table(
        [
            Column(f"{data}, {name}", published[data], shift, (data,))
            for data in CACHE_LLM
            for name, shift, published in [("sorted", "label", SORTED), ("shuffled", "none", SHUFFLED)]
        ]
    ),
    "4.2": Table(
        [
            Column("sorted, f = 500", ".572 .516 .586 .512 .575", student=EVERY_500),
            Column("sorted, f = 1000", SORTED["isear"]),
            Column("shuffled, f = 500", ".656 .639 .657 .637 .613", "none", student=EVERY_500),
            Column("shuffled, f = 1000", SHUFFLED["isear"], "none"),
        ]
    ),
    "4.3": Table([Column("sorted, f = 500, window 500", ".568 .473 .588 .504 .591", student=WINDOW)]),
    **THRESHOLDS,
    "4.7": best_thresholds,
    "4.8": Table(
        [
            Column("dynamic", ".548 .545 .597", student=EVERY_500, policy={"rule": "dynamic"}),
            Column("dynamic, window 500", ".564 .554 .603", preset=OPTIMISED),
        ],
        POLICIES[:3],
    ),
    "4.9": Table(
        [
            column
            for data in CACHE_LLM
            for column in (
                Column(f"{data}, initial", SORTED[data], data=(data,)),
                Column(f"{data}, optimised", SORTED_OPTIMISED[data], data=(data,), preset=OPTIMISED),
            )
        ]
    ),
    "4.10": Table(
        [
            Column("initial", ".605 .617 .622 .572 .628", data=CACHE_LLM),
            Column("optimised", ".678 .586 .692 .562 .702", data=CACHE_LLM, preset=OPTIMISED),
        ]
    ),
    "4.11": Table(
        [
            Column("0% shuffled", SORTED["isear"]),
            Column("25%", ".622 .594 .618 .598 .570", "label:0.75"),
            Column("50%", ".645 .617 .638 .629 .590", "label:0.5"),
            Column("75%", ".652 .626 .648 .634 .597", "label:0.25"),
            Column("100%", SHUFFLED["isear"], "none"),
        ]
    ),
    "4.12": teacher_by_label,
    "4.13": Table(
        [
            Column("hard labels first", ".657 .628 .651 .641 .597", "label-hard-first"),
            Column("easy labels first", ".561 .573 .558 .522 .552", "label-easy-first"),
        ]
    ),
    "4.14": Table(
        [
            Column("short texts first", ".646 .619 .639 .634 .600", "length-ascending"),
            Column("long texts first", ".657 .628 .651 .641 .597", "length-descending"),
        ]
    ),
    "4.15": Table(
        [
            Column("typos first", ".638 .568 .631 .626 .578", "typos-first"),
            Column("typos last", ".617 .577 .615 .593 .574", "typos-last"),
            Column("mixed", ".632 .573 .630 .613 .574", "typos-mixed"),
            Column("all typos", ".614 .547 .608 .594 .552", "typos-all"),
            Column("no typos", SHUFFLED["isear"], "none"),
        ]
    ),
    "t5": real_t5,
}
