"""The table `[kafka]`."""

from typing import Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

from pipeline.settings.table import Table, TaskPath, Variable, secret


class KafkaSettings(Table):
    broker: str = Field(default="localhost:9092", pattern=r"^[^\s,/@]+(, ?[^\s,/@]+)*$")
    partitions: PositiveInt = 4
    fetch_wait_ms: int = Field(default=150, ge=1, le=1000)
    tls: bool | None = None
    ca_file: TaskPath | None = None
    cert_file: TaskPath | None = None
    key_file: TaskPath | None = None
    key_password_env: Variable | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password_env: Variable = "KAFKA_PASSWORD"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.sasl) != bool(self.username):
            raise ValueError("sasl and username go together")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        return self

    @property
    def uses_tls(self) -> bool:
        """A password travels unencrypted only if the task file says `tls = false`."""
        return bool(self.sasl or self.ca_file or self.cert_file) if self.tls is None else self.tls

    @property
    def password(self) -> str:
        return secret(self.password_env, "the Kafka password")

    @property
    def key_password(self) -> str | None:
        return self.key_password_env and secret(self.key_password_env, "the password of the TLS key")
