"""What the therapy nuclides emit."""

ELECTRON_KEV = {"Lu-177": 147.9, "I-131": 191.9, "Y-90": 933.1}
"""Mean energy of electrons per decay (ICRP 107)."""
