"""One contract, and the runtimes behind it. Each runtime is imported only when it is chosen."""
