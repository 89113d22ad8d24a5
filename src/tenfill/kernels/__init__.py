"""The compiled loops that the factor models share."""
