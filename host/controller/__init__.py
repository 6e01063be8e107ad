"""The microcomputer: its bus programs, schedule, initialisation and checkpoints."""
