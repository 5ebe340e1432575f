"""Calls for a promised agreement of 0.95, beside the peer."""

from statistics import fmean

from benchmarks.harness import Bench, auc, markdown, short
from benchmarks.peer import run_peer

SETS = ("banking77", "isear", "rt-polarity")
SHIFTS = (
    "label",
    "label:0.5",
    "gradual",
    "recurring",
    "burst",
    "length-ascending",
    "held-back",
    "concept",
    "concept-swap",
)
PROMISE = 0.95


def promise_table(bench: Bench) -> str:
    shifts = {data: [*SHIFTS, *(["typos-last"] if data == "isear" else [])] for data in SETS}
    trials = {
        (data, shift): bench.trials(data, shift, [10**6], (0, 1, 2) if shift == "none" else (0,), agreement=PROMISE)
        for data in SETS
        for shift in ["none", *shifts[data]]
    }
    runs = bench.run(trials)
    rows = [["", *SETS]]
    for shift, name in (("none", "shuffled"), ("label", "sorted by label")):
        peers = [run_peer(trials[data, shift][0], PROMISE) for data in SETS]
        ours = [(fmean(r["teacher_calls"] for r in runs[d, shift]), auc(runs[d, shift], "agreement")) for d in SETS]
        rows.append([f"{name}: **driftcache**", *(f"**{calls:,.0f}, {short(agreed)}**" for calls, agreed in ours)])
        rows.append([f"{name}: jevstiller", *(f"{peer['calls']:,}, {short(peer['agreement'])}" for peer in peers)])
    agreements = [[run["agreement"] for key in runs if key[0] == data for run in runs[key]] for data in SETS]
    rows.append(
        ["runs at .95 or more, all shifts", *(f"{sum(a >= PROMISE for a in of)} of {len(of)}" for of in agreements)]
    )
    rows.append(["lowest agreement", *(short(min(of)) for of in agreements)])
    return markdown(rows)
