from benchmarks.cluster import Cluster
from driftcache.producers.sample import SAMPLE_DATA
from tests.support.parts import ticket_task


class Pipeline(Cluster):
    """The ticket task with its recorded teacher, unless a test says otherwise."""

    def configure(self, **table):
        teacher = {"kind": "recorded", "path": str(SAMPLE_DATA)}
        super().configure(**ticket_task().model_dump(exclude_unset=True) | {"teacher": teacher} | table)
