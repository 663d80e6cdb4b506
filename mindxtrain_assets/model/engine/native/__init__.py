"""C++ kernels for what lies between the fused layers' matmuls: tree attention, norms, rotation and SwiGLU.

They are fixed code, compiled once for this CPU before the probe. Where they do not build, the probe goes without.
"""
