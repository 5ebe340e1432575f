"""Models and checkpoints on a compacted topic: safetensors, in chunks that fit default broker limits."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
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
from pipeline.students.base import Student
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
    question: str = ""
    """What prompted tiers were asked."""
    teacher: str = ""
    chunks: int = 0
    sha256: str = ""
    format: Literal[1] = 1


@dataclass
class Model:
    manifest: Manifest
    tensors: Tensors

    def tensors_for(self, student: Student) -> Tensors | None:
        """The tensors as this student needs them, after any change of labels. None if they are another's."""
        task, before = student.task, self.manifest.labels
        if self.manifest.student != signature(task):
            return None
        if before == list(task.labels):
            return self.tensors
        columns = np.array([task.label_set.vector({name: 1}) for name in before])
        return student.carry_over(self.tensors, columns)

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        return safetensors.numpy.save(tensors, {"manifest": encode(self.manifest).decode()})

    @classmethod
    def from_file(cls, path: Path) -> "Model":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                manifest = msgspec.json.decode((file.metadata() or {}).get("manifest", ""), type=Manifest)
            return cls(manifest, safetensors.numpy.load_file(path))
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"{path} is not an exported model: {error}") from None


def signature(task: Task) -> str:
    student = task.student_settings
    return " + ".join([student.kind, *(f"{tier.kind}:{tier.model}" for tier in student.tiers)])


def publish(outbox: Outbox, topic: str, model: Model, slot: str) -> int:
    """Returns the bytes sent. Compaction keeps the last model of each slot."""
    blob = zlib.compress(model.to_bytes(), 1)
    starts = range(0, len(blob), CHUNK_BYTES)
    manifest = msgspec.structs.replace(model.manifest, chunks=len(starts), sha256=hashlib.sha256(blob).hexdigest())
    for index, start in enumerate(starts):
        headers = {"manifest": encode(manifest), "chunk": str(index)}
        outbox.send(topic, blob[start : start + CHUNK_BYTES], f"{slot}/{index}", partition=0, headers=headers)
    outbox.flush()
    return len(blob)


def unpacked(manifest: Manifest, blob: bytes) -> Model:
    return Model(manifest, safetensors.numpy.load(zlib.decompress(blob)))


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
            model = self._last_whole(self._log.history(back))
            if model or back >= high - low:
                return model
            back *= 4

    def stored(self) -> Iterator[tuple[bytes, Manifest, bytes]]:
        """Every whole model on the topic, oldest first, with its last chunk's key. See `unpacked`."""
        for message in self._log.history():
            if whole := self._assemble(message):
                yield message.key() or b"", *whole

    def poll(self) -> Model | None:
        return self._last_whole(self._log.poll())

    def close(self) -> None:
        self._log.close()

    def _last_whole(self, messages: Iterable[Message]) -> Model | None:
        whole = None
        for message in messages:
            whole = self._assemble(message) or whole
        return whole and unpacked(*whole)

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


def latest_model(task: Task, topic: str) -> Model | None:
    with closing(ModelReader(task, topic)) as reader:
        return reader.latest()
