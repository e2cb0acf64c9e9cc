"""What holds on a whole domain: verdicts, ranges and Lipschitz constants."""
