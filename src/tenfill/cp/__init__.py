"""CP models by alternating least squares, and the start that lets them succeed on few observations."""
