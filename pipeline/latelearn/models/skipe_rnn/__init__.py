"""SkipE-RNN (Das, Pratama, Zhang and Ong, AAAI 2020). Equation numbers are the paper's."""
