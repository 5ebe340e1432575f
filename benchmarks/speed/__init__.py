"""Speed through real Kafka, side by side with the baselines."""
