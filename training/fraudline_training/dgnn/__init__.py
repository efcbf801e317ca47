"""`dgnn`, after "Temporal Graph Representation Learning for Evolving User Behavior in
Transactional Networks"."""
