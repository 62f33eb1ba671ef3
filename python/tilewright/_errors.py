"""The exceptions that Tilewright raises. The extension module raises them by name."""


class Error(Exception):
    """The base of Tilewright's exceptions."""

    __module__ = "tilewright"


class UserError(Error):
    """Something that the user can fix: a bad option, malformed input, a missing library."""

    __module__ = "tilewright"


class UnsupportedError(UserError):
    """The kernel or option is legal Triton, but the chosen backend cannot compile it."""

    __module__ = "tilewright"


class KernelFaultError(UserError):
    """A running kernel did something illegal, and the CPU executor or the simulator saw it."""

    __module__ = "tilewright"


class InternalError(Error):
    """A bug in Tilewright."""

    __module__ = "tilewright"
