"""The parts of the default model: likelihoods, priors on rows, and the terms that add up to a value."""
