"""The driver that Triton's discovery demands of an entry point."""

from triton.backends.driver import DriverBase


class InertDriver(DriverBase):
    @classmethod
    def is_active(cls) -> bool:
        return False


InertDriver.__abstractmethods__ = frozenset()
