"""The `Engine` protocol, and the clocked and fast engines that implement it."""
