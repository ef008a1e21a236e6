"""`--model textclf_hf`: the log-probabilities of `hf`, computing each distinct token once."""
