"""Topics, message schemas, Kafka clients and the Faust agent."""
