import ast
import graphlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("pipeline", "producers", "consumers")
    for path in (ROOT / package).rglob("*.py")
}
METHOD = ("driftcache.consumers.engine", "driftcache.learning", "driftcache.selection", "driftcache.drift")
LAYERS = ["driftcache.runtime", "driftcache.producers.replay", "consumers", "driftcache.cli", "pipeline.__main__"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


GRAPH = {name: set(imports(path)) for name, path in MODULES.items()}


def layer(module):
    return next((i for i, prefix in enumerate(LAYERS) if module.startswith(prefix)), -1)


def test_imports_run_one_way():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) > len(MODULES)
    assert [(a, b) for a, targets in GRAPH.items() for b in targets if layer(b) > layer(a)] == []


def test_the_method_knows_no_broker_clock_metrics_or_data_set():
    banned = {"time", "datetime", "confluent_kafka", "faust", "aiokafka", "prometheus_client", "producers"}
    used = {target.split(".")[0] for name in GRAPH if name.startswith(METHOD) for target in GRAPH[name]}
    assert "numpy" in used
    assert not used & banned


def loaded_by(code):
    return subprocess.check_output(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True
    ).split()


def test_heavy_libraries_load_only_where_used():
    assert not {"numpy", "pydantic", "rich", "confluent_kafka"} & set(loaded_by("import driftcache.cli.main"))
    fast = (
        "from tests.support.parts import *; from driftcache.learning import *; make_student(ticket_task(preset='fast'))"
    )
    assert {"onnxruntime", "torch", "transformers"} & set(loaded_by(fast)) == {"onnxruntime"}
