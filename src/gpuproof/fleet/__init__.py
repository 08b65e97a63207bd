"""Start checks and network agents through ssh, Slurm or Kubernetes, and collect what they send back."""
