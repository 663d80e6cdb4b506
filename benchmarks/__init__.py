"""`python -m benchmarks --data PATH`: our trainer against stock TRL. docs/performance.md has the method."""
