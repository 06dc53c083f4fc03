"""What a crawler may do, and when. No I/O: the time is passed in."""
