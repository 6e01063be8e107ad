"""Studies: sweeps that test a claim. docs/laboratory.md gives their findings.

A study is a module with `run_study(context: StudyContext) -> Result`.
"""
