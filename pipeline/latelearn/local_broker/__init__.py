"""Private: the single-node Apache Kafka that the demo and the tests start."""
