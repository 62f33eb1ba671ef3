"""Launches a point, and says what ran, or why that launch proves nothing."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import tilewright
from tilewright import _C
from tilewright._files import read_bytes
from tilewright._provenance import log
from tilewright._study.journal import PROVENANCE, ExclusionError
from tilewright._study.subject import Measurable


def static_facts(cubin: bytes, name: str) -> dict[str, Any]:
    found = _C.read_cubin(cubin, name)
    [kernel] = found["kernels"]
    return {
        "sha256": hashlib.sha256(cubin).hexdigest(),
        "execution_model": found["execution_model"],
        **kernel,
    }


@contextlib.contextmanager
def checked(subject: Measurable, backend: str, sha256: str | None = None) -> Iterator[dict[str, Any]]:
    """The block launches the subject, as the binary `sha256` if given. The result then holds the evidence."""
    evidence: dict[str, Any] = {}
    subject.reset()
    with log.observe() as logged, tilewright.backend(backend):
        yield evidence
    if objection := log.objection(logged, backend):
        raise ExclusionError(PROVENANCE, objection)
    own = [launch for launch in logged if launch and launch.trial is None]
    if {launch.sha256 for launch in own} != {sha256 or own[0].sha256}:
        raise ExclusionError(PROVENANCE, "its binary changed between launches")
    first = own[0]
    evidence.update(
        sha256=first.sha256,
        artifact=first.artifact,
        variant=first.variant,
        numerics=first.numerics,
        relative_error=subject.error(),
    )


def facts_of_what_ran(evidence: dict[str, Any]) -> dict[str, Any]:
    """A failed guard may have chosen another variant than the one that was compiled ahead."""
    artifact = evidence["artifact"]
    cubin = read_bytes(artifact) if artifact else b""
    if hashlib.sha256(cubin).hexdigest() != evidence["sha256"]:
        raise ExclusionError(PROVENANCE, "the artifact on disk is not the binary that was loaded")
    return static_facts(cubin, artifact)
