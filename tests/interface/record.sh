#!/bin/bash
# Adds what is new in the interface of the product in build/ to baseline/. It removes nothing.
set -euo pipefail
cd "$(dirname "$0")"
VRNIC_RECORD_BASELINE=1 PYTHONPATH=../system exec /usr/bin/python3 -B -m unittest test_baseline
