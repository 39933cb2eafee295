"""Equilibria of one-shot games."""
