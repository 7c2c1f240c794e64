"""The leaderboard and the comparisons, read from the tracking store."""
