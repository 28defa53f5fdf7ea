"""Topics, clients, transactions and the local broker."""
