"""Small streams that each hold one hard thing. Their `group` column marks the rows that matter."""

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.harness import SEEDS, Bench, markdown, short
from driftcache.evaluation.scoring import Summary, codes
from driftcache.evaluation.trials import Source, Trial
from driftcache.task.file import load_task


@dataclass(frozen=True)
class Case(Trial):
    column: str = "group"
    wanted: tuple[str, ...] = ()

    def key(self) -> str:
        return f"{super().key()} {self.column} {self.wanted}"

    def summary(self, store_features: bool) -> Summary:
        run = self.run(store_features)
        answers, teacher, _ = codes(run)
        with Path(self.source.path).open(encoding="utf-8", newline="") as file:
            matters = np.array([row[self.column] in self.wanted for row in csv.DictReader(file)])
        asked = np.array([prediction.source == "teacher" for prediction in run.predictions])
        confidences = np.array([prediction.confidence for prediction in run.predictions])
        return {
            "rows": int(matters.sum()),
            "asked": float(asked[matters].mean()),
            "right": float((answers == teacher)[matters & ~asked].mean()),
            "confidence": float(confidences[matters & ~asked].mean()),
        }


CASES = {
    "rare_label": ("one urgent tweet in ten", "teacher", ("urgent",)),
    "negation": ("a new word reverses the meaning", "group", ("disable", "do_not")),
    "other_script": ("the first texts in another script", "group", ("new",)),
    "out_of_scope": ("texts that fit no label", "group", ("unrelated",)),
    "late_sentence": ("long mails whose last sentence decides", "group", ("long_stop",)),
}


def cases_table(bench: Bench) -> str:
    groups = {}
    for name, (title, column, wanted) in CASES.items():
        path = bench.folder.parent / "cases" / f"{name}.csv"
        task = load_task(path.with_suffix(".toml")).but(budget={"share": 0.1})
        groups[title] = [Case(Source(str(path)), task.but(seed=seed), column=column, wanted=wanted) for seed in SEEDS]
    figures = ("asked", "right", "confidence")
    rows = [
        [title, runs[0]["rows"], *(short(fmean(run[figure] for run in runs)) for figure in figures)]
        for title, runs in bench.run(groups).items()
    ]
    return markdown([["Events", "rows", "asked about", "the student's agreement", "its confidence"], *rows])
