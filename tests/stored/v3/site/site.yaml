version: 1
hospital: Trial hospital
trial: true
logo: null
templates: null
timestamp_url: null
mail: null
signers:
- role: seal
  certificate: certificates/seal.pem
  key: keys/seal.key
  passphrase_file: null
- role: dpo
  certificate: certificates/dpo.pem
  key: keys/dpo.key
  passphrase_file: null
- role: controller
  certificate: certificates/controller.pem
  key: keys/controller.key
  passphrase_file: null
