"""What each asset is made from, and the record that it leaves."""
