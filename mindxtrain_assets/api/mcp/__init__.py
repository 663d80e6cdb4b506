"""The Model Context Protocol: tools with which an agent drives mindxtrain."""
