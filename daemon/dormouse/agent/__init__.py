"""One agent: it listens, thinks, answers, keeps its books and saves itself to relays."""
