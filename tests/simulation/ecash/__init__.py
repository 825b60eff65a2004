"""Lives on the Cashu wallet, with a faulty mint."""
