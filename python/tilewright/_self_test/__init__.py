"""`tilewright doctor --self-test`: checks and times `native` on the user's own card."""
