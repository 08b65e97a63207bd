"""The parts of `record/redact.py`."""
