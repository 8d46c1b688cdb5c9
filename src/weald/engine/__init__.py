"""Encode columns, draw bags, grow trees and traverse them, in compiled kernels."""
