"""Single parts of the pipeline, timed alone."""

import numpy as np
import torch

from benchmarks.harness import markdown
from benchmarks.speed.presets import PRESETS
from benchmarks.speed.rig import Lab, seconds_for
from driftcache.features import make_encoder
from driftcache.features.hub import config_of, load_tokenizer
from driftcache.features.tokens import tokenise
from driftcache.task.presets import FLAN, MINILM, MPNET
from driftcache.task.student import TierSettings


def _int8_peak() -> float:
    a, b = (torch.randint(-99, 99, (2048, 2048), dtype=torch.int8) for _ in range(2))
    return 2 * 2048**3 / min(seconds_for(lambda: torch._int_mm(a, b)) for _ in range(20))


def _operations_a_token(model: str) -> int:
    """In the encoder's weight matrices."""
    config = config_of(model)
    if "d_model" in config:
        return 2 * config["num_layers"] * config["d_model"] * (4 * config["d_model"] + 3 * config["d_ff"])
    width = config["hidden_size"]
    return 2 * config["num_hidden_layers"] * width * (4 * width + 2 * config["intermediate_size"])


def encoders(lab: Lab) -> str:
    task, peak = lab.bench.task("isear"), _int8_peak()
    header = ["Tier", "int8, texts a second", f"of the peak, {peak / 1e9:,.0f} GOP/s", "float32 PyTorch", "error"]
    rows = [header]
    for tier, count in ((MINILM, 1500), (MPNET, 300), (FLAN, 100)):
        texts, rates, features = lab.texts(count), [], []
        for quantise in (True, False):
            encoder = make_encoder(TierSettings.model_validate(tier | {"quantise": quantise}), task)
            encoder.encode(texts[:8])
            rates.append(count / seconds_for(lambda: features.append(encoder.encode(texts))))  # noqa: B023
        read = [text + task.question() * encoder.prompted for text in texts]
        tokens = np.mean([len(ids) for ids in tokenise(load_tokenizer(tier["model"]), read)])
        share = rates[0] * tokens * _operations_a_token(tier["model"]) / peak
        error = np.linalg.norm(features[0] - features[1]) / np.linalg.norm(features[1] - features[1].mean(axis=0))
        rows.append([encoder.tier.name, f"{rates[0]:,.0f}", f"{share:.0%}", f"{rates[1]:,.0f}", f"{error:.0%}"])
    return markdown(rows)


def commands(lab: Lab) -> str:
    source, rows = lab.bench.source("isear"), [["What", "Measured"]]
    with lab.rig("isear", preset="linear", budget={"share": 1}, policy={"name": "front-loading"}) as live:
        for preset in PRESETS:
            words = ["--preset", preset, "--no-cache", "--limit", "2000"]
            taken = seconds_for(lambda: live.command("simulate", source.path, *words).check_returncode())  # noqa: B023
            rows.append([f"`simulate {' '.join(words)}`", f"{taken:.1f} s"])
        agent, _ = live.start("agent", "teacher")
        rows.append(
            ["the teacher role, with a teacher that answers at once", f"{live.burst(10_000).rate:,.0f} calls a second"]
        )
        for how, end in (("SIGTERM", "stop"), ("`kill -9`", "kill")):
            getattr(agent, end)()
            rows.append(
                [f"a `linear` agent's restart after {how}", f"{seconds_for(lambda: live.start('agent')):.1f} s"]
            )
            agent = live.processes[-1]
        agent.kill()
        many = live.fresh(200_000)
        rows.append(
            [
                "`replay` with no rate limit",
                f"{len(many) / seconds_for(lambda: live.replay(many)):,.0f} events a second",
            ]
        )
    return markdown(rows)
