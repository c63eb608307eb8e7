"""The entity store: what each card, merchant or machine has done lately, outside any model."""
