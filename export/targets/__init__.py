"""The graphs of each target: the CPU, and the GPU runtimes."""
