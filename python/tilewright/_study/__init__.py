"""`tilewright study`: stock Triton, `native` and `tileir` side by side. docs/study.md has the method.

`plan` lists the points, `runner` has worker processes measure them into the `journal`, and `findings` and
`report` say what the journal shows. Only workers import torch.
"""
