"""Private: Kafka's clients and topics, the worker and the router."""
