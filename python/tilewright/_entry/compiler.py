"""The compiler that Triton's discovery demands of an entry point."""

from triton.backends.compiler import BaseBackend


class InertBackend(BaseBackend):
    @staticmethod
    def supports_target(_target: object) -> bool:
        return False


InertBackend.__abstractmethods__ = frozenset()
