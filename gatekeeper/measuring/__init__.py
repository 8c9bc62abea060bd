"""What metrics and attacks share: the tables compared, intervals, and failures."""
