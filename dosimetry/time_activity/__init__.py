"""Time-integrated activity from a few readings: the classical fits, ML1+ML2 and its priors."""
