"""`oetrace record --script`: one shell script that records without Python and without a host."""
