"""Private: from a row's named values to a model's inputs."""
