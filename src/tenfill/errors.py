"""The errors and warnings that tenfill raises."""


class InputError(ValueError):
    """Data, a setting or a file that cannot be used. The message names the cause."""


class LimitError(InputError):
    """A request beyond a documented limit, refused before the work starts."""


class TenfillWarning(UserWarning):
    """A result that was produced, but deserves less trust than usual."""
