"""Start commands in pods, one on each node.

A `kubectl exec` for each of 1,000 pods would take gigabytes. So one `kubectl proxy`, which has the user's login,
carries all requests and all the pods' streams.
"""
