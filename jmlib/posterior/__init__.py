"""What is computed from posterior draws. `JointFit` is the way in."""
