"""Real Apache Kafka for tests and benchmarks. `python -m benchmarks.kafka` keeps one running on port 9092."""

import base64
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

IMAGE = "apache/kafka:4.2.1"
JARS = Path(__file__).parents[1] / ".kafka"


class NoKafka(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _settings(port: int, host: str) -> dict[str, str]:
    controller = free_port()
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"CONTROLLER://127.0.0.1:{controller},PLAINTEXT://{host}:{port}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": "0",
        "offsets.topic.replication.factor": "1",
        "offsets.topic.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "transaction.state.log.num.partitions": "1",
    }


def _wait_for(address: str) -> None:
    admin, deadline = AdminClient({"bootstrap.servers": address, "log_level": 0}), time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            if admin.list_topics(timeout=1).brokers:
                return
    raise NoKafka(f"Kafka did not come up at {address}")


def _classpath() -> str:
    if not (shutil.which("java") and shutil.which("mvn")):
        raise NoKafka("no Kafka: set KAFKA_BROKER, start Docker, or install Java 17 and Maven")
    pom = Path(__file__).with_name("pom.xml")
    stamp = JARS / "pom.xml"
    with pom.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not stamp.exists() or stamp.read_bytes() != pom.read_bytes():
            shutil.rmtree(JARS, ignore_errors=True)
            command = ["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise NoKafka(f"Maven could not fetch Kafka:\n{result.stdout[-2000:]}")
            shutil.copy(pom, stamp)
    return f"{JARS}/*"


class Node:
    """One KRaft node on loopback, from the Maven artifacts. It can be stopped and started again."""

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.port, self._folder = port or free_port(), folder
        self.address = f"127.0.0.1:{self.port}"
        self.settings = _settings(self.port, "127.0.0.1") | {"log.dirs": str(folder / "data")}
        self.format_options: list[str] = []
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", _classpath()]

    def start(self) -> None:
        properties = self._folder / "server.properties"
        with (self._folder / "server.log").open("ab") as log:
            if not properties.exists():
                properties.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
                cluster = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
                tool = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(properties)]
                subprocess.run([*self._java, *tool, *self.format_options], stdout=log, stderr=log, check=True)
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", str(properties)], stdout=log, stderr=log)
        _wait_for(self.address)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "Node":
        try:
            self.start()
        except NoKafka:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def docker_runs() -> bool:
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def kafka(port: int | None = None) -> Iterator[str]:
    """The address of KAFKA_BROKER, else of a container where Docker runs, else of a local node."""
    if named := os.environ.get("KAFKA_BROKER"):
        yield named
    elif docker_runs():
        from testcontainers.core.container import DockerContainer

        port = port or free_port()
        env = {f"KAFKA_{key.upper().replace('.', '_')}": value for key, value in _settings(port, "").items()}
        with DockerContainer(IMAGE).with_envs(**env).with_bind_ports(port, port):
            _wait_for(f"127.0.0.1:{port}")
            yield f"127.0.0.1:{port}"
    else:
        with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Node(Path(folder), port) as node:
            yield node.address


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), kafka(9092) as address:
        print(f"Kafka is at {address}. Ctrl-C stops it.", flush=True)
        signal.pause()
