"""Audio decoding, the spectral front end, label files and formant tracking."""
