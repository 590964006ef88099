"""What a schedule is: plans for the search, and the explicit record that is stored."""
