"""The ports on Kafka. Every client is confluent-kafka's."""
