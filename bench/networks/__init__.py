"""Whole networks. Each is described once, in architectures.py, and each library supplies the layers."""
