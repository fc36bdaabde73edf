"""Turns a BERT model's safetensors into an ONNX graph with 8-bit weights, so that running it needs no torch.

The graph takes the tokens of one text, or one pair. It gives the mean of the last layer, or, if the model
has a classifier, that classifier's logit.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_FUSED = "com.microsoft"
# With all 127 levels, the sum of two products overflows on x86 processors that lack VNNI.
_LEVELS = 63


def convert(config_file: Path, weights_file: Path) -> bytes:
    config = json.loads(config_file.read_bytes())
    weights = {name.removeprefix("bert."): value for name, value in load_file(weights_file).items()}
    graph = _Graph(weights, config["num_attention_heads"], config["layer_norm_eps"])
    hidden = graph.embeddings()
    for number in range(config["num_hidden_layers"]):
        hidden = graph.layer(hidden, f"encoder.layer.{number}")
    return graph.serialised(graph.logit(hidden) if "classifier.weight" in weights else graph.mean(hidden))


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, weights: dict[str, NDArray[Any]], heads: int, epsilon: float) -> None:
        self._weights, self._heads, self._epsilon = weights, heads, epsilon
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def embeddings(self) -> str:
        tables = {"word": "input_ids", "position": "position_ids", "token_type": "token_type_ids"}
        rows = []
        for table, index in tables.items():
            halved = self._constant(self._weights[f"embeddings.{table}_embeddings.weight"].astype(np.float16))
            rows.append(self._node("Cast", self._node("Gather", halved, index), to=TensorProto.FLOAT))
        return self._normalised(self._node("Add", *rows[:2]), rows[2], "embeddings.LayerNorm")

    def layer(self, hidden: str, name: str) -> str:
        projected = [self._dense(hidden, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = self._node("MultiHeadAttention", *projected, domain=_FUSED, num_heads=self._heads)
        mixed = self._dense(attended, f"{name}.attention.output.dense")
        hidden = self._normalised(mixed, hidden, f"{name}.attention.output.LayerNorm")
        widened = self._node("Gelu", self._dense(hidden, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._normalised(self._dense(widened, f"{name}.output.dense"), hidden, f"{name}.output.LayerNorm")

    def mean(self, hidden: str) -> str:
        return self._node("ReduceMean", hidden, axes=[1], keepdims=0)

    def logit(self, hidden: str) -> str:
        first = self._node("Gather", hidden, self._constant(np.array(0)), axis=1)
        pooled = self._node("Tanh", self._node("Gemm", first, *self._parameters("pooler.dense"), transB=1))
        return self._node("Gemm", pooled, *self._parameters("classifier"), transB=1)

    def serialised(self, output: str) -> bytes:
        names = ("input_ids", "position_ids", "token_type_ids")
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in names]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        written: bytes = helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString()
        return written

    def _dense(self, given: str, name: str) -> str:
        matrix = self._weights[f"{name}.weight"].T.astype(np.float32)
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / _LEVELS
        levels = np.round(matrix / scales).astype(np.int8)
        constants = (levels, scales, np.zeros(len(scales), np.int8), self._weights[f"{name}.bias"])
        return self._node("DynamicQuantizeMatMul", given, *map(self._constant, constants), domain=_FUSED)

    def _normalised(self, given: str, skipped: str, name: str) -> str:
        parameters = self._parameters(name)
        return self._node("SkipLayerNormalization", given, skipped, *parameters, domain=_FUSED, epsilon=self._epsilon)

    def _parameters(self, name: str) -> list[str]:
        return [self._constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias")]

    def _constant(self, value: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, inputs, [f"n{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])
