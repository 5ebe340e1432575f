"""Generates the Grafana dashboards and the metrics page: `python -m dashboards`."""
