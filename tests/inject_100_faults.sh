#!/bin/sh
# The fault test at full length, on three brokers. Takes --faults N, --seed N and --minutes N.
cd "$(dirname "$0")/.." || exit
./run install test && exec .venv/bin/python -m tests.integration.chaos "$@"
