"""The card and the backplane as synthesisable logic. docs/rtl.md describes them.

This model shares the control-word format and the register numbers with the emulator, and no
behaviour. `design`, `vectors` and `cells` work without the extra `rtl`.
"""
