"""All that can classify: prompted models, trained baselines and imported predictions."""
