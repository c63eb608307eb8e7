#!/bin/sh
# The crash test at full length: 50 kills at random moments, with and without --exactly-once.
cd "$(dirname "$0")/.." || exit
LATELEARN_TEST_KILLS=50 exec ./run test -rP tests/integration/test_faults.py -k kill_9
