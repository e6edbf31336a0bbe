"""The tool's speed, each figure beside a baseline from the same run. docs/performance.md has the method."""
