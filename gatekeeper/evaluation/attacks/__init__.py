"""The attacks behind the gate's privacy rules. `findings` is the way in."""
