from benchmarks.faults import fault_run
from benchmarks.kafka import NoKafka
from tests.support.parts import missing


def test_nothing_is_lost_or_overspent_while_everything_fails(tmp_path):
    try:
        figures = fault_run(tmp_path, events=20_000, seconds=30)
    except NoKafka as error:
        missing(str(error))
    assert figures["without a prediction"] == figures["paid for again once recorded"] == 0
    assert (
        figures["cap"] / 2
        < figures["calls that the server counted"]
        <= figures["calls on the ledger"]
        <= figures["cap"]
    )
    assert figures["ended in the student's answer"] > 0
