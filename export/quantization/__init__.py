"""int8 graphs: their arithmetic, their calibration and their re-check thresholds."""
