"""How far a fit can be trusted: held-out error, baselines, intervals and warnings."""
