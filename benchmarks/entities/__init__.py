"""The panel with `--entity`, beside a feature store and a refitted LightGBM."""
