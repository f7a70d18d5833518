"""Tables as people save them: text, spreadsheets, and the formats of PMOD and Turku."""
