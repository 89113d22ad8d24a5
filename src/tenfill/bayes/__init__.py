"""The posterior behind `Completer`: a Gibbs sampler over CP factors, and a local correction."""
