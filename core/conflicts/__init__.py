"""What each branch has changed and not yet merged, and which branches will collide."""
