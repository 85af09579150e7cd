"""Datasets, augmentation, training and evaluation."""
