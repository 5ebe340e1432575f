"""Long runs that produce the figures in docs/."""
