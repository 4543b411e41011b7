"""A seeded run of many approvals under faults, and the checker that judges it. Start it with `python -m soak`."""
