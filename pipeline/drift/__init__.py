"""Label-mix tracking, drift detectors and live quality estimates."""
