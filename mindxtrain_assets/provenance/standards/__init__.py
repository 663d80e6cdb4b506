"""What a generation says of itself in other people's formats."""
