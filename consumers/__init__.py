"""The teacher, trainer and monitor roles."""
