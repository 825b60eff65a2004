"""Two real agents that buy from each other over L402 and ContextVM, among dishonest sellers and buyers."""
