"""Private: the classifiers. They know nothing of Kafka or files."""
