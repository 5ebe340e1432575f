"""Accuracy, agreement and drift alarms of the default configuration."""
