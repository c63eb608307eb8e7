"""Aux-Net (Agarwal, Sekh, Agarwal and Prasad) and ODL, the chain of hedged layers that it extends."""
