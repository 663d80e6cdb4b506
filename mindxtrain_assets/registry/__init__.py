"""Promotion, rollback, watching, audits, backups and gc."""
