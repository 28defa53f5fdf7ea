"""The default estimator's classifiers, and the vote among them."""
