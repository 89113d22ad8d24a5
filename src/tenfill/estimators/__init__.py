"""The scikit-learn estimators: validation, labels and the choice of settings."""
