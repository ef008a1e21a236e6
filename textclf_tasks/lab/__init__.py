"""All that is built on the tasks: run records, systems, sweeps, reports and users' own data."""
