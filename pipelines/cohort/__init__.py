"""The `bids` job: many studies, and one table and page across them."""
