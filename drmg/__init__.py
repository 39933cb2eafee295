"""Distributionally robust Markov games."""
