"""When the default estimator reports drift and retrains."""
