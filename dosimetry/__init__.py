"""Therapy mathematics: numbers in, numbers out. Times are in hours from injection."""
