"""Our tasks in other harnesses, one file each."""
