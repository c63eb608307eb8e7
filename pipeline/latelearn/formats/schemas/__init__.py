"""Data that has a schema: Avro, Protobuf and Kafka Connect. Each needs its own library."""
