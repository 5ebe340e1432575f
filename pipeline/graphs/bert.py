"""BERT and MPNet, summed over each text's tokens."""

import numpy as np

from pipeline.arrays import Array
from pipeline.graphs.builder import Graph
from pipeline.graphs.packed import PackedModel, relative_buckets

MIXED = 16
ATTENTION = {
    "bert": ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"),
}


class Bert(PackedModel):
    def build(self) -> tuple[Graph, str]:
        self.width, self.heads = self.config["hidden_size"], self.config["num_attention_heads"]
        self._words = self.weights("embeddings.word_embeddings.weight").astype(np.float16)
        self._positions = self.weights("embeddings.position_embeddings.weight")
        if self.config["model_type"] == "mpnet":
            self._positions = self._positions[2:]
            self.distance_bias = self.weights("encoder.relative_attention_bias.weight")[relative_buckets(32, 128)].T
        else:
            self._positions = self._positions + self.weights("embeddings.token_type_embeddings.weight")[0]
        graph = Graph(self.heads)
        x = self._norm(graph, graph.input("embeddings"), "embeddings.LayerNorm")
        for layer in range(self.config["num_hidden_layers"]):
            x = self._attend(graph, x, f"encoder.layer.{layer}.attention")
            x = self._feed_forward(graph, x, f"encoder.layer.{layer}")
        return graph, graph.MatMul(graph.input("membership"), x)

    def _pair(self, name: str) -> tuple[Array, Array]:
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def _norm(self, graph: Graph, x: str, name: str) -> str:
        return graph.LayerNormalization(x, *self._pair(name), epsilon=self.config.get("layer_norm_eps", 1e-12))

    def _attend(self, graph: Graph, x: str, name: str) -> str:
        *parts, norm = (f"{name}.{part}" for part in ATTENTION[self.config["model_type"]])
        query, key, value, (out, out_bias) = map(self._pair, parts)
        scale = (self.width / self.heads) ** -0.5
        weights, biases = (np.concatenate([q * scale, k, v]) for q, k, v in zip(query, key, value, strict=True))
        attended = graph.attention(graph.Add(graph.linear(x, weights, MIXED), biases), self.width)
        return self._norm(graph, graph.Add(graph.Add(graph.linear(attended, out), out_bias), x), norm)

    def _feed_forward(self, graph: Graph, x: str, name: str) -> str:
        (up, up_bias), (down, bias) = self._pair(f"{name}.intermediate.dense"), self._pair(f"{name}.output.dense")
        change = graph.linear(graph.BiasGelu(graph.linear(x, up, MIXED), up_bias), down, after_gelu=True)
        return self._norm(graph, graph.Add(graph.Add(change, bias), x), f"{name}.output.LayerNorm")

    def embed(self, tokens: Array, positions: Array) -> Array:
        return self._words[tokens] + self._positions[positions]
