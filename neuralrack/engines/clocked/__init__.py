"""The engine that runs the firmware and the bus clock by clock."""
