"""Reading, profiling, preparing, splitting and writing patient tables."""
