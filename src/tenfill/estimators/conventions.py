"""scikit-learn's conventions for estimators.

Importing it takes longer than a small job does. The command hands its estimators to nobody, and does
without it.
"""

import inspect
from typing import TYPE_CHECKING, Any, Self

from tenfill.runtime import process

if TYPE_CHECKING or not process.is_command:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted

    class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        """An estimator that scikit-learn can clone, tune and score."""

else:

    class Regressor:
        """An estimator that keeps each of its parameters under its own name."""

        def get_params(self, deep: bool = True) -> dict[str, Any]:
            return {name: getattr(self, name) for name in sorted(inspect.signature(type(self)).parameters)}

        def set_params(self, **parameters: Any) -> Self:
            vars(self).update(parameters)
            return self

    def check_is_fitted(estimator: Regressor) -> None:
        """The command fits or loads each of its estimators first."""


__all__ = ["Regressor", "check_is_fitted"]
