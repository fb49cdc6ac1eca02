"""The proof that no plan is better: the prover, the certificate, and a checker that stands apart from both."""
