"""What the fields of the crypto venues share: each market's rows, and how they are joined."""
