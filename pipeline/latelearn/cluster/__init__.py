"""Private: how every client reaches a Kafka cluster, and the topics of a stream."""
