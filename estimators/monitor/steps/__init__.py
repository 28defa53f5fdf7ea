"""What is done for each value, compiled. Each step owns a part of a stream's record."""
