"""Simulated studies with known truth, and the command that runs both jobs on them."""
