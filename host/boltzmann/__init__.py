"""The tasks of `neuralrack boltzmann`. Each adds its values, text and figure to a `Result`."""
