"""What a file holds of each kind of estimator, by name. docs/models.md lists the same.

Each module has `write(estimator)` and `read(estimator, section)`. Reading checks every shape
and index that a kernel will rely on.
"""
