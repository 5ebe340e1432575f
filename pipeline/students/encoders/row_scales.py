"""Rewrites a dynamically quantised ONNX graph to scale each token by itself.

As published, such a graph takes one scale for a whole batch, so a text's features depend on which texts
came with it. A scale for each token removes that, and is also closer to the float32 model.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

from pipeline.arrays import Tensors

_CONSTANTS: Tensors = {
    "row.step": np.array(1 / 127, np.float32),
    "row.least": np.array(1e-6, np.float32),
    "row.zero": np.array(128, np.uint8),
    "row.axes": np.array([-1]),
}


def _quantise(x: str, out: str, opset: int) -> list[onnx.NodeProto]:
    """Each row of `x`, divided by its largest magnitude, `out.peak`."""

    def reduce(op: str, name: str) -> onnx.NodeProto:
        return make_node(op, [x, "row.axes"], [name]) if opset >= 18 else make_node(op, [x], [name], axes=[-1])

    return [
        reduce("ReduceMax", f"{out}.max"),
        reduce("ReduceMin", f"{out}.min"),
        make_node("Neg", [f"{out}.min"], [f"{out}.neg"]),
        make_node("Max", [f"{out}.max", f"{out}.neg", "row.least"], [f"{out}.peak"]),
        make_node("Reciprocal", [f"{out}.peak"], [f"{out}.inverse"]),
        make_node("Mul", [x, f"{out}.inverse"], [f"{out}.unit"]),
        make_node("QuantizeLinear", [f"{out}.unit", "row.step", "row.zero"], [out]),
    ]


def _multiply(product: onnx.NodeProto, weight_scale: str, out: str) -> list[onnx.NodeProto]:
    x, weights, _, weight_zero = product.input
    inputs = [x, weights, "row.step", weight_scale, "row.zero", weight_zero]
    return [
        make_node("MatMulIntegerToFloat", inputs, [f"{out}.unit"], domain="com.microsoft"),
        make_node("Mul", [f"{out}.unit", f"{x}.peak"], [out]),
    ]


def with_row_scales(path: Path) -> bytes:
    """ONNX Runtime's quantiser writes each product as MatMulInteger, Cast, and Mul by the two scales' product."""
    model = onnx.load(path)
    graph, opset = model.graph, next(entry.version for entry in model.opset_import if not entry.domain)
    user = {name: node for node in graph.node for name in node.input}
    maker = {name: node for node in graph.node for name in node.output}
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for product in (node for node in graph.node if node.op_type == "MatMulInteger"):
        quantiser, cast = maker[product.input[0]], user[product.output[0]]
        rescale = user[cast.output[0]]
        scales = maker[rescale.input[1]]
        replacements |= {node.output[0]: [] for node in (product, cast, scales)}
        replacements[quantiser.output[0]] = _quantise(quantiser.input[0], quantiser.output[0], opset)
        replacements[rescale.output[0]] = _multiply(product, scales.input[1], rescale.output[0])
    nodes = [new for node in graph.node for new in replacements.get(node.output[0], [node])]
    constants = [*graph.initializer, *(numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items())]
    return helper.make_model(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, constants),
        ir_version=model.ir_version,
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)],
    ).SerializeToString()
