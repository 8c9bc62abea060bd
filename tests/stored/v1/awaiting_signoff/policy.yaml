version: 1
name: two-signatures
audience: controlled
description: For named researchers working in a secure environment.
privacy:
  membership:
    limit: 0.6
    source: Local choice
  top_ranked:
    limit: 3
    source: Local choice
  outliers:
    limit: 3
    source: Local choice
  copies:
    limit: 0
    source: Local choice
  singling_out:
    limit: 0.2
    source: Local choice
  linkability:
    limit: 0.2
    source: Local choice
  inference:
    limit: 0.2
    source: Local choice
  smallest_cell:
    limit: 5
    source: Local choice
usefulness:
  lift_kept:
    limit: 0.75
    source: Local choice
  column_shapes:
    limit: 0.85
    source: Local choice
differential_privacy:
  epsilons:
  - 8
  delta: 1.0e-06
  rows_per_patient: 1
  required: false
  source: Local choice
ranking:
  prefer: usefulness
  weights:
    fidelity: 0.65
    utility: 0.3
    privacy: 0.05
  trust:
    variance: 0.4
    agreement: 0.7
    stability: 0.6
refits: 4
caps:
  releases: 10
signoff:
- dpo
- controller
valid_days: 36000
