"""The driver that Triton's discovery demands of an entry point."""

from triton.backends.driver import DriverBase

from tilewright._entry import refuse_a_late_variable


class InertDriver(DriverBase):
    @classmethod
    def is_active(cls) -> bool:
        refuse_a_late_variable()
        return False


InertDriver.__abstractmethods__ = frozenset()
