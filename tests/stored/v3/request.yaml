version: 1
data:
  path: simulated_falls.csv
purpose: 'Demonstration: predicting inpatient falls in a simulated cohort'
simulated: true
recipient: 'Nobody: this is a demonstration'
legal_basis: 'Not needed: the patients are simulated'
ethics_reference: 'Not needed: the patients are simulated'
target: fall
columns:
  patient_id:
    type: text
    role: patient_id
  age:
    type: integer
    role: quasi
  sex:
    type: category
    role: quasi
  ward:
    type: category
    role: quasi
  admission_date:
    type: date
    role: quasi
  discharge_date:
    type: date
    role: other
  length_of_stay:
    type: integer
    role: other
  diagnosis:
    type: category
    role: sensitive
  haemoglobin:
    type: number
    role: other
  creatinine:
    type: number
    role: other
  psa:
    type: number
    role: other
  cognition_score:
    type: integer
    role: sensitive
  opioid_mg:
    type: integer
    role: other
  previous_falls:
    type: integer
    role: other
  mobility:
    type: category
    role: other
  sedatives:
    type: boolean
    role: sensitive
  fall:
    type: boolean
    role: other
rules:
- kind: derived
  column: discharge_date
  formula: a + b
  inputs:
    a: admission_date
    b: length_of_stay
  public: true
- kind: order
  first: admission_date
  second: discharge_date
  public: true
- kind: absent
  column: psa
  given: sex
  values:
  - F
  public: true
- kind: range
  column: cognition_score
  low: 0
  high: 30
  public: true
analyses:
- {kind: logistic, formula: fall ~ sedatives + age}
