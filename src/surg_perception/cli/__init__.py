"""The `surg-perception` command. Each command imports what it needs as it runs."""
