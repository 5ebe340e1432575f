import ast
import graphlib
import math
import os
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
MODULES = {
    ".".join(Path(folder, name).relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): Path(folder, name)
    for folder, _, names in os.walk(SOURCE, followlinks=True)
    for name in names
    if name.endswith(".py")
}
METHOD = (
    "driftcache.consumers.engine",
    "driftcache.consumers.training",
    "driftcache.features",
    "driftcache.learning",
    "driftcache.drift",
    "driftcache.papers",
    "driftcache.selection",
)
LAYERS = "common task features learning drift selection papers runtime producers teachers consumers evaluation api cli"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


GRAPH = {name: set(imports(path)) for name, path in MODULES.items()}


def layer(module):
    """The top level's own modules come last."""
    folder = module.partition(".")[2].partition(".")[0]
    return LAYERS.split().index(folder) if folder in LAYERS.split() else math.inf


def test_imports_run_one_way():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) > len(MODULES)
    assert [(a, b) for a, targets in GRAPH.items() for b in targets if b in MODULES and layer(b) > layer(a)] == []


def test_the_method_knows_no_broker_clock_metrics_or_data_set():
    used = {target for name in GRAPH if name.startswith(METHOD) for target in GRAPH[name]}
    assert "numpy" in used
    assert not [
        name
        for name in used
        if name.startswith(("time", "confluent_kafka", "faust", "prometheus", "driftcache.producers"))
    ]


def test_roles_reach_kafka_and_the_clock_only_through_their_ports():
    roles = {f"driftcache.consumers.{name}" for name in ("agent", "teacher", "trainer", "monitor")}
    reached = set(roles)
    while more := {target for name in reached if name in GRAPH for target in GRAPH[name]} - reached:
        reached |= more
    assert not [name for name in reached if name.startswith(("driftcache.runtime.kafka", "faust"))]
    assert not [name for name in reached if name.startswith("driftcache.consumers") and "time" in GRAPH[name]]


def loaded_by(code):
    return subprocess.check_output(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True
    ).split()


def test_heavy_libraries_load_only_where_used():
    assert not {"numpy", "pydantic", "rich", "confluent_kafka"} & set(loaded_by("import driftcache.cli.main"))
    assert [name for name in loaded_by("import driftcache") if name.startswith(("driftcache.", "numpy"))] == []
    fast = "from tests.support.parts import *; from driftcache.consumers.engine import Engine\n"
    fast += "Engine(ticket_task(preset='fast'))"
    assert {"onnxruntime", "torch", "transformers"} & set(loaded_by(fast)) == {"onnxruntime"}
