"""FP8 and MXFP4 through AMD Quark."""
