"""The worker and its peers, each as a process of its own, on one real broker."""
