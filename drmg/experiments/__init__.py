"""Experiments on games, policies and learners, with their tables and figures."""
