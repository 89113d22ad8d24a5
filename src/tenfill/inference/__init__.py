"""Ways to fit a model: Gibbs sampling, alternating least squares and the graph start."""
