"""Model servers: their command lines, their processes, and the folders that they load."""
