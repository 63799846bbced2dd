"""From the tables and flags that a user gives to the parts of a `Problem`."""
