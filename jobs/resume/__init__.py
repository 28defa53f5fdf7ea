"""Where a job's state is kept, and where each start goes on from."""
