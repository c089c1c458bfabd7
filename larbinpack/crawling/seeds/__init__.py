"""From what a user gives as seeds to the queue."""
