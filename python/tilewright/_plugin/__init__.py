"""The glue between Triton and the extension module.

`install`, and what it imports at its top, load at the end of `import triton`. They may import neither torch
nor the extension module there.
"""

# First, because with TILEWRIGHT set it imports `install`, which must not be half loaded by then.
import triton  # noqa: F401
