"""Pictures and other files in messages: what the model is shown, and what the sender is told."""
