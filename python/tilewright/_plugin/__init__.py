"""The glue between Triton and the extension module.

`install`, and what it imports at its top, load in the middle of `import triton`. They may import
`triton.backends` and `triton.knobs` there, but no other part of Triton, nor torch.
"""

# First, because with TILEWRIGHT set it imports `install`, which must not be half loaded by then.
import triton  # noqa: F401
