"""Adapting an exported model to a speaker or channel. docs/adaptation.md explains the parts."""
