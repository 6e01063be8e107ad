"""The float engine: the same training in float64, with exact gains and unbounded weights."""
