"""Plumbing with no game theory in it: compilation, checks, seeds, threads and files."""
