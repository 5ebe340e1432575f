"""Simulation, scoring and reports."""
