"""The jobs, each in a package of its own, and what they share: options, engine, results and report."""
