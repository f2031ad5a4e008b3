"""Teacher-student learning inside stock ESPnet's own trainer, with no search."""
