# Copy this file to make your hospital's own policy, and pass it with --policy FILE.
version: 1
name: controlled-research
audience: controlled
description: For named researchers working in a secure environment.

# We know of no binding limit for attacks on synthetic data, so these limits are local choices.
privacy:
  # AUC of telling patients who were in the training data from those who were not. 0.5 is a guess.
  membership: {limit: 0.60, source: Local choice}
  # Alarms: how many times likelier than a non-member a member is to be exposed.
  top_ranked: {limit: 3, source: Local choice}
  outliers: {limit: 3, source: Local choice}
  # Alarm: share of patients copied, beyond how often real patients match each other.
  copies: {limit: 0, source: Local choice}
  # An attack's success on members minus its success on non-members.
  singling_out: {limit: 0.20, source: Local choice}
  linkability: {limit: 0.20, source: Local choice}
  inference: {limit: 0.20, source: Local choice}
  # No category or extreme value that fewer patients than this hold.
  smallest_cell: {limit: 5, source: Local choice}

usefulness:
  # Share of the real data's predictive lift over guessing that a model trained on the file keeps.
  lift_kept: {limit: 0.75, source: Local choice}
  # Mean agreement, 0 to 1, of each column's distribution with the real one.
  column_shapes: {limit: 0.85, source: Local choice}
  # Distance of a declared analysis's estimate from the real one, in real standard errors.
  estimates: {limit: 1, source: Local choice}

differential_privacy:
  epsilons: [8]  # each is a candidate of its own
  delta: 1.0e-6
  rows_per_patient: 1
  required: false  # true releases only a differentially private model's file
  source: Local choice

ranking:
  prefer: usefulness
  # Utility is one noisy metric that already has a floor, so fidelity, which rests on 16
  # metrics, gets more weight.
  # A candidate loses for its risk only where an attack measures it above another's, beyond noise.
  weights: {fidelity: 0.65, utility: 0.3, privacy: 0.05}
  # The PC1 shortcut is taken only above all three, as `gatekeeper study` tuned them.
  trust: {variance: 0.4, agreement: 0.7, stability: 0.6}

# How often one run may refit a useful but leaking model with stronger regularisation.
refits: 4

# Per patient, over the site's ledger, because a recipient can pool files.
# `attempts` and `epsilon` can be capped too.
caps: {releases: 10}

signoff: [dpo]
valid_days: 365
