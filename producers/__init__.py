"""File readers, shifts, replay and the bundled sample."""
