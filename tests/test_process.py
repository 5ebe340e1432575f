"""A role's process: its log and its health."""

import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest

from benchmarks.kafka import free_port
from driftcache.consumers.endpoints import Health, listen
from driftcache.consumers.metrics import Metrics
from tests.support.parts import ticket_task

LOGGING = "import logging; from driftcache.consumers.logs import configure_logs; configure_logs('t', 'r', 'INFO')\n"


def test_log_that_nobody_reads_holds_nothing_up():
    code = LOGGING + "for i in range(20_000): logging.getLogger('consumers').info('x' * 500)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as process:
        assert process.wait(30) == 0


def test_repeated_warning_is_logged_a_few_times():
    line = "'FAIL [driftcache#consumer-%d] 127.0.0.1:9092: Connection refused (after %dms)', i % 9, i"
    code = LOGGING + f"for i in range(5000): logging.getLogger('kafka').error({line})\nlogging.error('news')"
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()
    assert len(lines) == 4
    assert "news" in lines[-1]


@pytest.mark.parametrize("path", ["healthz", "readyz"])
def test_health_means_progress(path):
    health, port = Health(), free_port()
    listen(Metrics(ticket_task(), "teacher"), health, "127.0.0.1", range(port, port + 1))
    health.ready = True
    health.progress(60)
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").status == 200
    health.progress(0.01)
    time.sleep(0.02)
    with pytest.raises(urllib.error.HTTPError, match="503"):
        urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}")
