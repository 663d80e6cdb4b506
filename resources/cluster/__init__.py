"""Stages in Kubernetes pods."""
