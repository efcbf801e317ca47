"""`gtct`: the Graph-Temporal Contrastive Transformer. The networks import no feature storage."""
