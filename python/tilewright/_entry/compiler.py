"""The compiler that Triton's discovery demands of an entry point."""

from triton.backends.compiler import BaseBackend

from tilewright._entry import refuse_a_late_variable


class InertBackend(BaseBackend):
    @staticmethod
    def supports_target(_target: object) -> bool:
        refuse_a_late_variable()
        return False


InertBackend.__abstractmethods__ = frozenset()
