"""Tests and intervals that compare several runs: pure functions of arrays."""
