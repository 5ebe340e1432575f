"""The two papers' students, policies and threshold rules."""
