"""Aux-Net (Agarwal, Sekh, Agarwal and Prasad), and ODL, the hedged chain that it extends."""
