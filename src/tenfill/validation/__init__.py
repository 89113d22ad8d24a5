"""How far a fit can be trusted: holdouts, baselines, intervals and warnings."""
