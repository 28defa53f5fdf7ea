"""Every format from topic to topic, in one run."""
