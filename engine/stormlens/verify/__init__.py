"""Count first, then derive every score from the counts."""
