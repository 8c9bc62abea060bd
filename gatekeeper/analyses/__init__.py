"""What an analysis gives on a cohort: its estimates, their errors and each patient’s influence."""
