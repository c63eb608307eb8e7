"""All that it takes to answer a row: the predictor, its decisions, intervals and reasons."""
