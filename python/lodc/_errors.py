"""What the binding raises."""


class Error(Exception):
    """A mistake in a program, a feed or a file. The message names the cause and the place."""

    __module__ = "lodc"


class NonFiniteGradient(Error):
    """The gradient of `parameter` has a NaN or an infinity. The step wrote nothing, so the batch may be skipped."""

    __module__ = "lodc"
    parameter: str
