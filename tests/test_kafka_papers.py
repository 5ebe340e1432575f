import pytest

from tests.support.parts import ONLINE, SMALL_STUDENTS

SMALL = {"neural-caching": {"tiers": SMALL_STUDENTS["t5 with lora"]["tiers"]}, "online-cascade": {"tiers": ONLINE}}


@pytest.mark.parametrize("preset", SMALL)
def test_papers_method_runs_on_kafka(preset, pipeline, tickets):
    pipeline.configure(preset=preset, student=SMALL[preset], budget={"calls": 100, "events": 160})
    agent, *_ = pipeline.start("agent", "teacher", "trainer")
    pipeline.replay(tickets[:110])
    pipeline.until(lambda: agent.metric("driftcache_model_version") > 0, 180)
    pipeline.replay(tickets[110:160])
    answers = pipeline.answered(tickets[:160])
    assert sum(answer["source"] == "teacher" for answer in answers.values()) == 100
    assert answers[tickets[159].id]["model_version"] > 0
