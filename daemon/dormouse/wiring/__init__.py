"""What `agent.py` builds an agent from, beside its parts."""
