"""Plain clients of outside services, and the processes and guard of the servers that we start."""
