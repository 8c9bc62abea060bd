"""Privacy metrics that rank and inform. The attacks that decide are in `attacks`."""
