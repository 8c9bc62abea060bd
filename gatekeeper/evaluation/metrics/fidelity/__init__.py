"""How closely a candidate resembles the real rows."""
