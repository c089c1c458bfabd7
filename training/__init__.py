"""Trains the weights of the main-content network."""
