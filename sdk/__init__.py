"""An agent proposes. Remit decides, acts once, and keeps the receipts."""
