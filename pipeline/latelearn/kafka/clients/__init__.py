"""confluent-kafka's clients, all made from one `Connection`."""
