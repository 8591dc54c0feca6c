"""Templates and conditions: one small language over JSON, parsed when a definition is submitted."""
