from benchmarks.faults import KILLS, fault_run
from benchmarks.kafka import NoKafka
from tests.support.parts import missing


def test_nothing_is_lost_or_overspent_while_everything_fails(tmp_path):
    try:
        figures, _ = fault_run(tmp_path, KILLS, minute=6)
    except NoKafka as error:
        missing(str(error))
    assert figures["without a prediction"] == figures["duplicate predictions"] == 0
    assert figures["paid for again, over a second after it was stored"] == 0
    allowed = figures["calls that the share allows, once live"]
    assert allowed / 2 < figures["calls that the server counted"] <= figures["calls on the ledger"] <= allowed
    assert figures["log lines"] < 300
