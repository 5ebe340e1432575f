"""Where an agent goes on after its topic, or its group's offsets, have changed behind its back."""

import json

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewTopic

from driftcache.runtime.kafka.admin import Admin
from tests.support.parts import until


def own_topic(pipeline):
    admin, topic = Admin(pipeline.task.kafka), f"{pipeline.name}.theirs"
    until(lambda: topic not in admin.topics())
    admin.client.create_topics([NewTopic(topic, 1)])[topic].result()
    until(lambda: topic in admin.topics())
    return admin, topic


def test_topic_that_is_made_again_and_filled_past_the_old_offset_gives_no_duplicates(pipeline, tickets):
    pipeline.configure()
    admin, topic = own_topic(pipeline)
    pipeline.configure(input={"topic": topic}, budget={"calls": 0})
    (agent,) = pipeline.start("agent")
    pipeline.replay(tickets[:100])
    pipeline.answered(tickets[:100])
    admin.client.delete_topics([topic])[topic].result()
    own_topic(pipeline)
    pipeline.replay(tickets[100:700])
    pipeline.answered(tickets[:700])
    agent.stop()
    assert len(pipeline.records(pipeline.topics.predictions)) == 700
    assert "deleted and made again" in agent.log


def test_no_event_is_skipped_unnoticed(pipeline, tickets):
    pipeline.configure()
    admin, topic = own_topic(pipeline)
    pipeline.configure(input={"topic": topic}, budget={"calls": 0})
    pipeline.replay(tickets[:10])
    (agent,) = pipeline.start("agent")
    pipeline.replay(tickets[10:510])
    pipeline.answered(tickets[10:510])

    # The topic is made again under the running agent, which then stops before the old offset is reached.
    admin.client.delete_topics([topic])[topic].result()
    own_topic(pipeline)
    pipeline.replay(tickets[510:610])
    pipeline.answered(tickets[510:610])
    agent.stop()
    pipeline.replay(tickets[610:1210])
    assert json.loads(pipeline.command("status", "TASK", "--json").stdout)["lag"]["agent"] == 600

    # The group's offsets expire too.
    group = f"{pipeline.name}.agent"
    admin.client.delete_consumer_groups([group])[group].result()
    (agent,) = pipeline.start("agent")
    pipeline.answered(tickets[10:1210])
    assert len(pipeline.records(pipeline.topics.predictions)) == 1200
    agent.stop()

    # Retention removes events that nobody has read.
    pipeline.replay(tickets[1210:1240])
    [deletion.result() for deletion in admin.client.delete_records([TopicPartition(topic, 0, OFFSET_END)]).values()]
    (agent,) = pipeline.start("agent")
    pipeline.until(lambda: agent.metric("driftcache_skipped_events_total") == 30)
    assert "30 offsets" in agent.log
    agent.stop()
    assert "30 events were removed" in pipeline.command("status", "TASK").stdout
