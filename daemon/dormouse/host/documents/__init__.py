"""Adding, removing and carrying documents, for the command line and the console alike."""
