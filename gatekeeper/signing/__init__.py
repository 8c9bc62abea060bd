"""Keys, certificates, and the signatures on a report."""

import warnings

# Importing pyHanko warns about an algorithm that no gatekeeper key can have.
warnings.filterwarnings("ignore", message="DSA is deprecated")
