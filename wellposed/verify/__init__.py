"""Is this a solution? The status, the verdict, conflicts, rays and proofs, without names."""
