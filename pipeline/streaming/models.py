"""Models and checkpoints on a compacted topic: safetensors, in chunks that fit default broker limits."""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
import safetensors.numpy
from confluent_kafka import Message

from pipeline.arrays import Tensors
from pipeline.bounded import Recent
from pipeline.errors import UserError
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import Follower
from pipeline.task import Task

CHUNK_BYTES = 800_000


class Manifest(msgspec.Struct):
    """Travels as a header on each chunk."""

    version: int
    student: str
    """Which tiers the weights belong to."""
    labels: list[str]
    lessons: int
    labels_offset: int
    """The next offset to learn from on the teacher-labels topic."""
    created_at: float
    chunks: int = 0
    sha256: str = ""
    format: Literal[1] = 1


@dataclass
class Model:
    manifest: Manifest
    tensors: Tensors

    def fits(self, task: Task) -> bool:
        return self.manifest.student == signature(task) and self.manifest.labels == list(task.labels)


def signature(task: Task) -> str:
    student = task.student_settings
    return " + ".join([student.kind, *(f"{tier.kind}:{tier.model}" for tier in student.tiers)])


def publish(outbox: Outbox, topic: str, model: Model, slot: str) -> int:
    """Returns the bytes sent. Compaction keeps the last model of each slot."""
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in model.tensors.items()}
    blob = zlib.compress(safetensors.numpy.save(tensors), 1)
    starts = range(0, len(blob), CHUNK_BYTES)
    manifest = msgspec.structs.replace(model.manifest, chunks=len(starts), sha256=hashlib.sha256(blob).hexdigest())
    for index, start in enumerate(starts):
        headers = {"manifest": encode(manifest), "chunk": str(index)}
        outbox.send(topic, blob[start : start + CHUNK_BYTES], f"{slot}/{index}", partition=0, headers=headers)
    outbox.flush()
    return len(blob)


class ModelReader:
    """Hands over only models that have arrived whole and undamaged."""

    def __init__(self, task: Task, topic: str) -> None:
        self._log = Follower(task, topic)
        self._partial: Recent[bytes, dict[int, bytes]] = Recent(2)

    def latest(self) -> Model | None:
        """Looks back from the topic's end, so its cost does not grow with the topic. Call it before `poll`."""
        low, high = self._log.bounds()[0]
        back = 4
        while True:
            model = self._last_whole(self._log.start(back=back).catch_up())
            if model or back >= high - low:
                return model
            back *= 4

    def poll(self) -> Model | None:
        return self._last_whole(self._log.poll())

    def close(self) -> None:
        self._log.close()

    def _last_whole(self, messages: Iterable[Message]) -> Model | None:
        whole = None
        for message in messages:
            whole = self._assemble(message) or whole
        return whole and Model(whole[0], safetensors.numpy.load(zlib.decompress(whole[1])))

    def _assemble(self, message: Message) -> tuple[Manifest, bytes] | None:
        headers = dict(message.headers() or [])
        header, index = headers.get("manifest"), headers.get("chunk")
        if not isinstance(header, bytes) or index is None:
            return None
        try:
            manifest = msgspec.json.decode(header, type=Manifest)
        except msgspec.DecodeError as error:
            raise UserError(f"{self._log.topic} holds a model that this release cannot read: {error}") from None
        chunks = self._partial.setdefault(header, {})
        chunks[int(index)] = message.value() or b""
        if len(chunks) < manifest.chunks:
            return None
        blob = b"".join(chunk for _, chunk in sorted(self._partial.pop(header).items()))
        return (manifest, blob) if hashlib.sha256(blob).hexdigest() == manifest.sha256 else None
