"""The packed_shards stage."""
