"""The metrics that rank candidates and inform the report, and the usefulness rules' evidence."""

# Measured on every candidate. It stands here so that ranking by them loads no metric's library.
SCREENING = (
    *("column_shapes", "column_pair_trends", "discrete_kl", "continuous_kl", "propensity_xgboost"),
    *("macro_f1", "estimate_agreement", "dcr_5th", "dcr_mean", "nndr_5th"),
    *("rows_per_patient", "carry_over", "table_relations"),
)
